"""python -m bench [throughput] [finding] [commands]: print the tables of docs/measurements.md."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from . import commands, finding, throughput

ROUNDS = int(os.environ.get("ROUNDS", "3"))
PARTS = {"throughput": throughput.measure, "finding": finding.measure, "commands": commands.measure}

for name in sys.argv[1:] or PARTS:
    print(f"\n## {name}\n")
    with TemporaryDirectory(prefix="chargeproof-bench-") as folder:
        for line in PARTS[name](Path(folder), ROUNDS):
            print(line, flush=True)
