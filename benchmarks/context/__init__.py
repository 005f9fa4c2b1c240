"""Measures how much of a model's context five tasks take. docs/context.md has the method and the figures."""
