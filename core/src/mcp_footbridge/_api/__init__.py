"""Owns all that a plugin imports. The package `mcp_footbridge` exports its public names."""
