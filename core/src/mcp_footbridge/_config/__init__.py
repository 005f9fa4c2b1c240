"""Owns reading the settings, finding the installed plugins, and choosing which of them run."""
