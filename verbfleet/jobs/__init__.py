"""A job's life from acceptance to publication, the same for every way in."""
