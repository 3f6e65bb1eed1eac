"""Build the real Toxiproxy server from its makers' Go module."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

MODULE = "github.com/Shopify/toxiproxy/v2"
VERSION = "v2.11.0"
COMMAND = f"{MODULE}/cmd/server"


def install(bin_dir: Path) -> Path | None:
    """The path of `toxiproxy-server` in `bin_dir`, built if need be. None if that needs Go."""
    program = bin_dir / "toxiproxy-server"
    if program.exists():
        return program
    if not shutil.which("go"):
        return None
    bin_dir.mkdir(parents=True, exist_ok=True)
    # Built beside its final place, so that the rename is atomic and no half-written file stays.
    with TemporaryDirectory(dir=bin_dir) as name:
        scratch = Path(name).resolve()
        try:
            _go(scratch, "install", f"{COMMAND}@{VERSION}")
        except subprocess.CalledProcessError:
            _build_with_newer_dependencies(scratch)
        (scratch / "server").replace(program)
    return program


def _build_with_newer_dependencies(scratch: Path) -> None:
    _go(scratch, "mod", "init", "throwaway")
    _go(scratch, "get", "-u", f"{COMMAND}@{VERSION}")
    _go(scratch, "install", COMMAND)


def _go(scratch: Path, *arguments: str) -> None:
    env = os.environ | {"GOBIN": str(scratch), "GOWORK": "off"}
    subprocess.run(["go", *arguments], cwd=scratch, env=env, check=True)


if __name__ == "__main__":
    if install(Path(sys.argv[1])) is None:
        print("Go is not installed, so toxiproxy-server was not built and its tests will skip.")
