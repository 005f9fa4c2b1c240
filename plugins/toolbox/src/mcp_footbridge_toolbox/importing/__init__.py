"""`mcp-footbridge import` puts the servers of a host's file behind one entry.

`host_file` finds and parses the file. `servers` and `filters` read its entries into one form, whatever the host.
`variables` takes out the secrets, `upstreams` and `settings_text` make the settings, and `replace` edits the file.
"""
