"""Owns the assembly of plugins and upstreams, and the routing of each request to its upstream."""
