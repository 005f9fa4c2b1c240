"""Takes one run of an action to its end, and accounts for its writes.

`preflight` refuses what is bound to fail, `run` ends a run, and `undo` rolls it back. `state` holds what the steps
share, with `writes`, `clock` and `rendering`. `questions` asks the person, and `labels` and `redaction` word what the
model reads.
"""
