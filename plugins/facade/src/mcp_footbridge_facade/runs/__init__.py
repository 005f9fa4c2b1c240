"""Holds what all steps of one run share.

`state` has the run's data, with `writes` and `rendering`. `preflight` refuses what is bound to fail, `questions` asks
the person, and `labels` and `redaction` word what the model reads.
"""
