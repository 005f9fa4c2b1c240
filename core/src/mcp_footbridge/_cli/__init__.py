"""Owns the command line: serving a host, running a plugin's command, and the log."""
