"""A bag through the node's own tick, compared with what it should give."""
