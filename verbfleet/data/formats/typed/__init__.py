"""What `typed_files` builds its queries with."""
