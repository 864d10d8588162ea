"""The containers that bags come in. They are walked here because no library reads one that was cut off."""
