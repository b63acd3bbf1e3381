"""The web console: pages rendered on the server, over the same service as every other way in."""
