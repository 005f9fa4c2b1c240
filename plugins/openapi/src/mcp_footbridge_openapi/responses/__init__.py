"""Turns an HTTP response into a tool's result.

`content` reads the body, and `notes` adds what the headers say, with `pagination` and `next_page`. `issued_tokens`
finds new secrets in an answer.
"""
