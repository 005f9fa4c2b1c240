"""Owns the host's side: the stdio pipes, one answer for each request, and the host's era."""
