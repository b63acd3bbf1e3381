"""Recipe and contracts in; plan, diagnostics and a standalone module out."""
