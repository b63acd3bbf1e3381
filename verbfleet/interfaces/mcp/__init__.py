"""The Model Context Protocol server: the same fleet, as tools for an agent."""
