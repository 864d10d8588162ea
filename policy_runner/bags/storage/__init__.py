"""The containers that bags come in, each read as far as it goes."""
