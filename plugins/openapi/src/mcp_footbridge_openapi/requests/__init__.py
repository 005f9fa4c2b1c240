"""Turns a call into an HTTP request.

`builder` puts it together, after `json_text` has read arguments that came as text. `destinations` keeps the request and
its redirects within the operation that the policies have judged.
"""
