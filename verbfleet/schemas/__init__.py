"""The shape of every document. JSON Schemas are generated from these models."""
