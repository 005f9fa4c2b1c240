"""Renders the Jinja templates and expressions in an action's settings. Nothing here knows of actions or tools.

`template` holds the sandbox, `dates` and `text` the functions that templates can call, and `number_text` the values
that are both text and a number.
"""
