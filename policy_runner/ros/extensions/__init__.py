"""The optional parts of the policy node. `table.py` lists them."""
