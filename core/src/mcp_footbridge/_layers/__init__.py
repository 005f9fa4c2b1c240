"""Owns the chain of plugins, through which calls travel inward and results and lists travel outward."""
