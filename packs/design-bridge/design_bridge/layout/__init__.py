"""Places furniture. Lengths here are whole centimetres."""
