"""A run, written out for other tools and other readers."""
