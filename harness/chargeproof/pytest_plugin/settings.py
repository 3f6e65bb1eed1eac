"""The plugin's options, and the names under which its hooks and its runs pass values."""

from typing import Any, Final

SHARED_FOLDER: Final = "chargeproof_folder"
SUMMARY: Final = "chargeproof"
OPTIONS: Final[dict[str, dict[str, Any]]] = {
    "seed": {"metavar": "N", "help": "Seeds exploration and fuzzing. Default: random."},
    "plans": {"metavar": "N", "help": "How many plans to explore, after the sweep."},
    "max_time": {"metavar": "SECONDS", "help": "Stop each run after this long."},
    "phases": {"metavar": "A,B", "help": "Of sweep, explore and fuzz."},
    "faults": {"metavar": "A,B|none", "help": "Fire only these faults."},
    "skip_faults": {"metavar": "A,B", "help": "Fire all faults but these."},
    "baseline": {"metavar": "DIR", "help": "Fail only on findings that this evidence lacks."},
    "report_dir": {"metavar": "DIR", "help": "Each run gets a new folder here. Default: reports/."},
    "allow_hosts": {"metavar": "HOST", "action": "append", "help": "Allow a host beyond loopback."},
    "subjects": {"metavar": "NAME=DIGEST", "action": "append", "help": "The build under test."},
    "sign": {"metavar": "KEY.pem", "help": "Sign the evidence with this private key."},
    "toxiproxy": {"action": "store_true", "help": "Inject faults with toxiproxy-server."},
    "toxiproxy_url": {"metavar": "URL", "help": "Use a Toxiproxy that is already running."},
}
