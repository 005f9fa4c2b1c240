"""The ways to a server. Each is a `Link`, and knows nothing of plugins or hosts."""
