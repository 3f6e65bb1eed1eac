"""Checked requests a second, as the server counts them from its first request to its last."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from uuid import uuid4

import httpx

from .support import CHARGEPROOF, HERE, counting_server, serving, timed

BARE_SECONDS = 3
Side = Callable[[dict[str, str], Path, int, float], object]


def chargeproof(env: dict[str, str], folder: Path, seed: int, _: float) -> None:
    """Every fault that needs no restart, with ten times the default number of plans."""
    options = ["--phases", "sweep,explore", "--plans", "600", "--seed", str(seed)]
    if status := timed(
        [*CHARGEPROOF, "run", HERE / "chargeproof.toml", *options], folder, env
    ).status:
        raise RuntimeError(f"chargeproof exited with {status} on a correct server.")


def exploring(env: dict[str, str], folder: Path, seed: int, _: float) -> None:
    """Only what Hypothesis draws, for a fixed time."""
    options = ["--phases", "explore", "--plans", "100000", "--max-time", "6", "--seed", str(seed)]
    status = timed([*CHARGEPROOF, "run", HERE / "chargeproof.toml", *options], folder, env).status
    if status not in (0, 3):
        raise RuntimeError(f"chargeproof exited with {status} on a correct server.")


def schemathesis(env: dict[str, str], folder: Path, seed: int, latency: float) -> None:
    """The same four checks of each reply, and no shrinking or example database to slow it."""
    checks = "status_code_conformance,content_type_conformance"
    checks += ",response_headers_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", HERE / "openapi.yaml"]
    options = ["--url", f"http://127.0.0.1:{env['BENCH_PORT']}", "-H", "Authorization: Bearer a"]
    options += ["--phases", "stateful", "--checks", checks, "--workers", "2", "--seed", str(seed)]
    options += ["--max-examples", "20" if latency else "150", "--mode", "positive", "--no-shrink"]
    timed([*command, *options, "--generation-database", "none"], folder)


def bare_httpx(env: dict[str, str], *_: object) -> None:
    """One synchronous client that checks nothing."""
    url, until = f"http://127.0.0.1:{env['BENCH_PORT']}/charges", time.monotonic() + BARE_SECONDS
    with httpx.Client(headers={"Authorization": "Bearer a"}, trust_env=False) as client:
        while time.monotonic() < until:
            body = {"amount": 1200, "reference": "a"}
            client.post(url, json=body, headers={"Idempotency-Key": uuid4().hex})


def measure(folder: Path, rounds: int) -> Iterator[str]:
    sides: list[Side] = [chargeproof, exploring, schemathesis, bare_httpx]
    yield "| Latency | chargeproof | Exploring only | Schemathesis | Ratios | Bare httpx |"
    yield "|---|---|---|---|---|---|"
    with serving(["bench.server"], PROVIDER_URL="") as provider:
        for latency in (0, 0.05):
            rates: list[list[float]] = [[] for _ in sides]
            for seed in range(rounds):
                for side, seen in zip(sides, rates, strict=True):
                    is_ours = side in (chargeproof, exploring)
                    with counting_server(latency, None if is_ours else provider) as env:
                        side(env, folder, seed, latency)
                        stats = httpx.get(
                            f"http://127.0.0.1:{env['BENCH_PORT']}/stats", trust_env=False
                        ).json()
                    seen.append(stats["requests"] / (stats["last"] - stats["first"]))
            ours, explored, theirs, bare = map(median, rates)
            ratios = f"{ours / theirs:.1f}×, {explored / theirs:.1f}×"
            cells = f"{ours:.0f} | {explored:.0f} | {theirs:.0f} | {ratios} | {bare:.0f}"
            yield f"| {latency * 1000:.0f} ms | {cells} |"
