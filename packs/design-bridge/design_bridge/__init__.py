"""Eight roles that turn a wish, and perhaps a photo, into a furnished room."""

from verbfleet import Pack

pack = Pack("design", version="1")
