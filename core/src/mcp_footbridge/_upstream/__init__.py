"""One server: its sessions, and the requests that go to it."""
