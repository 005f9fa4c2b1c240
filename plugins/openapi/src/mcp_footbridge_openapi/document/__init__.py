"""Reads the OpenAPI document.

`parser` parses it and follows its references, `files` reads the other files that those name, and `yaml12` reads YAML.
"""
