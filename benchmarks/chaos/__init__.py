"""Checks the bridge's five promises while its upstreams fail. docs/speed.md describes the method.

- `service` is what every faulty server does with a call; `remote_server` and `local_server` serve it.
- `settings` configures the bridge, `workload` makes the calls, and `host` sends them and watches the bridge's output.
- `history` gathers what is recorded about each call, and `checks` judges it.
- `run` makes one run, and `__main__` is the command.
"""
