"""Reference motions: clips, live streams, their playback and the terms that read them."""
