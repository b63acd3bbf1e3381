"""A module per verb: request in, product and acceptance checks out."""
