"""Draws a room with NumPy alone: a shaded perspective, its maps, and a floor plan."""
