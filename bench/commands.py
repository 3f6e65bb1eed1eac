"""How long each command takes, on small and large inputs."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .support import CHARGEPROOF, HERE, Timed, counting_server, timed

TARGET = HERE / "chargeproof.toml"
SHARDS = 4


def measure(folder: Path, rounds: int) -> Iterator[str]:
    def row(label: str, *runs: Timed) -> str:
        if statuses := {run.status for run in runs} - {0}:
            raise RuntimeError(f"`{label}` exited with {statuses}.")
        seconds, peak = median(run.seconds for run in runs), max(run.megabytes for run in runs)
        return f"| {label} | {seconds:.2f} s | {peak:.0f} MB |"

    def command(*words: str | Path) -> Timed:
        return timed([*CHARGEPROOF, *words], folder, env)

    def repeated(label: str, *words: str | Path) -> str:
        return row(label, *(command(*words) for _ in range(rounds)))

    yield "| Command | Time | Peak memory |\n|---|---|---|"
    with counting_server() as env:
        yield repeated("`--help`", "--help")
        yield repeated("`check`, target running, with OpenAPI", "check", TARGET)
        yield repeated("`init`", "init", HERE / "openapi.yaml", "-o", "drafted.toml", "--force")
        scenario = folder / "retry.toml"
        scenario.write_text('steps = [{ fault = "provider-reply-lost" }, {}]')
        yield repeated("`replay`", "replay", scenario, "--target", TARGET)
        for plans in (60, 600, 6000):
            run = command(
                "run", TARGET, "--seed", "1", "--plans", str(plans), "--report-dir", f"{plans}"
            )
            events = json.loads((folder / f"{plans}/report.json").read_text())["events"]
            yield row(f"`run --plans {plans}` ({events:,} events)", run)
            yield row("`verify` of that", command("verify", f"{plans}"))
        yield row("`diff` of the last two", command("diff", "600", "6000"))
        for index in range(1, SHARDS + 1):
            shard = ["--shard", f"{index}/{SHARDS}", "--report-dir", f"shard-{index}"]
            command("run", TARGET, "--seed", "1", *shard)
        shards = [f"shard-{index}" for index in range(1, SHARDS + 1)]
        yield row(f"`merge` of {SHARDS} shards", command("merge", *shards, "-o", "merged"))
        program = f"import chargeproof; chargeproof.run({str(TARGET)!r}).assert_passed()"
        yield row("A default run from Python", timed([sys.executable, "-c", program], folder, env))
        pytest = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--rootdir", folder]
        yield row(
            "A default run from pytest", timed([*pytest, "-c", "/dev/null", TARGET], folder, env)
        )
