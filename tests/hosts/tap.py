"""tap.py LOG COMMAND…: runs a stdio server, and records each message between it and the host."""

import json
import os
import subprocess
import sys
import threading
import time


def relay(sender, source, sink, log):
    for line in source:
        log.write(json.dumps({"time": time.time(), "from": sender, **json.loads(line)}) + "\n")
        sink.write(line)
        sink.flush()
    sink.close()


# The thread does not read sys.stdin, because Python aborts at its exit if a thread still holds that file's lock.
host_input = os.fdopen(0, "rb")
with open(sys.argv[1], "a", buffering=1) as log, open(sys.argv[1] + ".stderr", "a") as errors:
    server = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
    threading.Thread(target=relay, args=("host", host_input, server.stdin, log), daemon=True).start()
    relay("bridge", server.stdout, sys.stdout.buffer, log)
    sys.exit(server.wait())
