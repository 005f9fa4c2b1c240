"""What a command writes to stderr arrives whole and in order."""

import subprocess
import sys

PROGRAM = """
import sys
from mcp_footbridge._cli.log import start_logging
from mcp_footbridge._support.masking import Secrets

for _ in range(5):
    start_logging(Secrets(), "info")
for number in range(500):
    print(number, file=sys.stderr)
"""


def test_a_command_that_loads_its_settings_several_times_loses_no_line():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True, timeout=60)
    assert done.stderr.splitlines() == [str(number) for number in range(500)]
