"""Makes one call of a tool for a step.

`tool_calls` makes the call and classifies its failures, and `results` reads the answer.
"""
