"""Carries out the steps of a run.

`sequence` orders the steps, and `step_call` carries one out, with `paging`, `last_page` and `waiting`.
"""
