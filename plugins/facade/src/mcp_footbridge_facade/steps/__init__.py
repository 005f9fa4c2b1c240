"""Carries out the steps of a run.

`sequence` orders the steps, and `step_call` carries one out, with `paging`, `last_page` and `waiting`. `tool_calls`
calls the step's tool, and `results` reads the answer.
"""
