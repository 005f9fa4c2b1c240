"""The side that faces the host."""
