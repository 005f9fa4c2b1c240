"""Owns the ways to carry JSON-RPC to a server. Each is a subclass of `Transport` in `base.py`."""
