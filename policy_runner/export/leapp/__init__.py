"""A LEAPP export as a source: its graphs hold the whole of observing and acting."""
