"""Turns the document's operations into tools.

`endpoints` finds the operations, `bodies` and `servers` read their parts, `names` names them, and `tool` describes each
one to the model.
"""
