"""A small shop, its requirements, and six cases with recorded answers that a model wrote."""
