"""Signing receipts, finding them, and bundles that anyone can check."""
