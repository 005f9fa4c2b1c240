"""`mcp-footbridge import` puts the servers of a host's file behind one entry.

The package `hosts` reads and edits the file. Here, `variables` takes out the secrets, `upstreams` and `settings_text`
make the settings, and `private_files` saves both files.
"""
