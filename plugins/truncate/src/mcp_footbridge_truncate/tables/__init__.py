"""Shows the records in a JSON value as tables.

`records` finds them, `columns` chooses what to show of them, `cells` spells a value, and `layout` writes a table.
`summary` describes a column that has too many rows to show, `nested` shortens a single record, and `editable` tells
which answers must stay as they are.
"""
