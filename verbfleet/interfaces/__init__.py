"""The ways in: command line, HTTP API, console, MCP and the Python client. They hold no rules."""
