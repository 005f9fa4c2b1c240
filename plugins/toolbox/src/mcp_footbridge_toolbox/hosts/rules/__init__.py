"""What the modules of `known` share to read their hosts' restrictions: files, patterns and hooks."""
