"""The confined child process, its supervisor and their wire format."""
