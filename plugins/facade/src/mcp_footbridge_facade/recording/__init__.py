"""Records runs of actions as tests, and replays them without their upstreams.

A test holds an action's input, its exchanges and its answer. An exchange is a call of a tool with its outcome, or a
question with the person's answer. A round is the exchanges from one write to the next, whose order is free.

`model` defines the file's keys, `file` reads and extends it, and `tables` spells its values. `recorder` watches a
real run, and `replay` runs a test over a stand-in for each upstream. There `script` matches today's calls with the
exchanges, and `compare` words what differs. `outcomes` and `clocks` serve both, as does `project`, which reads the
settings.
"""
