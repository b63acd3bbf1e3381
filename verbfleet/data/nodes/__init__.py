"""The built-in catalog, a module per category. Runs only in the sandbox."""
