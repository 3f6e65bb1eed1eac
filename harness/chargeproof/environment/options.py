"""The choices of one run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import SetupError
from ..model.plan import Plan
from ..model.terms import PHASES
from ..rules.rule import Rule


@dataclass(frozen=True, kw_only=True)
class Options:
    seed: int | None = None
    plans: int | None = None  # how many to explore; None for the contract's own number
    max_time: float | None = None
    phases: tuple[str, ...] = PHASES
    faults: tuple[str, ...] | None = None  # None for all that can fire
    skip_faults: tuple[str, ...] | None = None
    fail_fast: bool = False
    baseline: Path | None = None  # earlier evidence, whose findings do not fail this run
    report_dir: Path | None = None
    toxiproxy: bool = False
    toxiproxy_url: str | None = None
    allow_hosts: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None  # counted from 1
    subjects: Mapping[str, str] = field(default_factory=dict)
    sign: Path | None = None  # a PEM private key
    target: Mapping[str, Any] = field(default_factory=dict)  # overrides of [target]
    scenarios: tuple[Plan, ...] = ()
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        if self.shard and self.shard[1] > 1 and self.seed is None:
            raise SetupError("Shards must draw the same plans. Give each the same --seed.")

    @property
    def uses_toxiproxy(self) -> bool:
        return self.toxiproxy or self.toxiproxy_url is not None
