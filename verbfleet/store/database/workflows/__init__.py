"""What workflows keep: their journals, and their packs' manifests and values."""
