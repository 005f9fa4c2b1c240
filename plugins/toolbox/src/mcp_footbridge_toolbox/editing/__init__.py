"""The editor of the user's settings and variables, and the commands that make everyday changes with it."""
