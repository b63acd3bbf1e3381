"""The step cache: its keys, its entries, and the stores that hold them."""
