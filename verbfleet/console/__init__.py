"""The web console: pages rendered on the server, over the same desk as every other way in."""
