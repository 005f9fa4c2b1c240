"""Check the bridge's five promises while five upstreams fail. Exit with 1 if a promise is broken. Linux only."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from .host import PROTOCOLS
from .run import Run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="fixes the calls and their faults (default: %(default)s)")
    parser.add_argument("--calls", type=int, default=3000, help="calls for each era (default: %(default)s)")
    parser.add_argument("--width", type=int, default=64, help="calls in flight (default: %(default)s)")
    parser.add_argument("--era", choices=[*PROTOCOLS, "both"], default="both", help="the host's (default: %(default)s)")
    parser.add_argument("--strict", action="store_true", help="also exit with 1 if any other check fails")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the ledger, answers and logs")
    options = parser.parse_args()
    if options.calls < 4 or options.width < 1:
        parser.error("--calls must be at least 4, and --width at least 1.")
    if options.keep and options.keep.exists():
        parser.error(f"--keep needs a new folder, but {options.keep} exists.")

    failed = False
    for era in PROTOCOLS if options.era == "both" else [options.era]:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(options.keep or temporary, era).resolve()
            folder.mkdir(parents=True)
            run = Run(era, options.seed, options.calls, options.width, folder)
            finished = asyncio.run(run.execute())
        failed = failed or not finished or run.findings.fail_the_run(strict=options.strict)
        print()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
