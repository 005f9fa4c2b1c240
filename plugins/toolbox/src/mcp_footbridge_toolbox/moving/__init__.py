"""The commands `setup` and `leave`, which move the servers of all hosts behind the bridge and back.

`setup` turns each host's servers, and those of an earlier import, into `arrivals`. `merging` puts them into the
settings, and `planning` works out each host's new entry. `leave` has `returning` work out the way back, with the
`limits` that the bridge applies to each server. What the settings do not say about a host is in `editing.record`.

Both commands write a server's new place before they take it from the old one, so an interruption loses nothing.
"""
