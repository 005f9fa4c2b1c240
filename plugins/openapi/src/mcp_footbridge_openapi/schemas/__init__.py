"""Turns the document's schemas into JSON Schema that hosts accept.

`converter` walks a schema, with `keywords` and `discriminators`. `shapes` tells what a converted one allows.
"""
