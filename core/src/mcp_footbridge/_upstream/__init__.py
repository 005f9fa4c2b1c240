"""Owns one server: its era, its sessions, its list of tools and the requests that go to it."""
