"""Owns messages, errors and the translation between the eras. Nothing here does I/O."""
