"""Writes values as the document says that they are sent.

`parameters` reads how each parameter is sent, `styles` writes one value, and `forms` writes a whole form.
"""
