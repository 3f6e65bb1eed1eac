"""Starting a run, and ending it with a report however it ends."""

import asyncio
import secrets as entropy
import shlex
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import uvloop

from ..contracts.binding import Binding, bind
from ..environment.callers import SetUpCall
from ..environment.known_secrets import known_secrets
from ..environment.options import Options
from ..environment.session import Session
from ..errors import RunStopped, SetupError, UsageError, first_error
from ..evidence import baseline, build_check, bundle
from ..evidence.subjects import normalised
from ..gc_tuning import collecting_seldom
from ..history import events, store
from ..history.store import History, Recorder
from ..interrupts import Interrupts, handled_by
from ..model.faults import TABLE as FAULTS
from ..model.terms import PHASES
from ..planning import scenarios
from ..report import folder as evidence
from ..report.conclusion import conclude
from ..report.model import Report
from ..rules.applicability import TO_ADD
from ..targetfile.load import Loaded
from .phases import Phases, Progress

Listener = Callable[[Progress], None]
Course = Callable[[Phases], Awaitable[object]]


@dataclass(frozen=True)
class Outcome:
    report: Report
    folder: Path
    history: History
    target_path: Path
    interrupted: bool = False
    set_ups: tuple[SetUpCall, ...] = ()  # the first of each, which no history holds


def run(
    loaded: Loaded,
    options: Options,
    listen: Listener = lambda _: None,
    interrupts: Interrupts | None = None,
) -> Outcome:
    written = (*scenarios.of_user(loaded), *options.scenarios)
    return _Launch(loaded, options, listen, interrupts).carry_out(
        lambda search: search.everything(written)
    )


def replay(
    asked: scenarios.Replay,
    loaded: Loaded,
    options: Options,
    listen: Listener = lambda _: None,
    interrupts: Interrupts | None = None,
) -> Outcome:
    launch = _Launch(loaded, replace(options, phases=("sweep",)), listen, interrupts, replay=True)
    return launch.carry_out(lambda search: search.replay(asked))


def check(loaded: Loaded, options: Options, interrupts: Interrupts | None = None) -> Outcome:
    list(scenarios.of_user(loaded))
    return _Launch(loaded, options, lambda _: None, interrupts).carry_out(
        lambda search: search.check(whole=False)
    )


class _Launch:
    def __init__(
        self,
        loaded: Loaded,
        options: Options,
        listen: Listener,
        interrupts: Interrupts | None,
        replay: bool = False,
    ):
        binding = bind(loaded, options.rules, options.uses_toxiproxy)
        if options.plans is None:
            options = replace(options, plans=binding.contract.explores)
        self.options, self.listen, self.replay = options, listen, replay
        self.binding = _narrowed(binding, options)
        self.baseline = baseline.read(options.baseline, self.binding.contract.name)
        self.binding = _with_terms(
            self.binding, waivers=(*self.binding.profile.terms.waivers, *self.baseline.waivers)
        )
        self.seed = entropy.randbelow(10**6) if options.seed is None else options.seed
        self.secrets = known_secrets(self.binding)
        self.subjects = normalised(options.subjects.items())
        self.asked = build_check.asked_subjects(loaded, self.subjects)
        self.signer = bundle.signer_of(options.sign)
        self.search: Phases | None = None
        self.interrupts = interrupts or Interrupts()

    @collecting_seldom()
    def carry_out(self, course: Course) -> Outcome:
        with handled_by(self.interrupts.note):
            return self._recorded(course)

    def _recorded(self, course: Course) -> Outcome:
        loaded, existed = (
            self.binding.loaded,
            self.options.report_dir and self.options.report_dir.exists(),
        )
        folder = evidence.claim(self.options.report_dir, loaded.source.path)
        recorder = Recorder(folder / store.FILE)
        try:
            session = uvloop.run(self._conduct(recorder, course))
            recorder.flush()
        except SetupError as error:
            if not (self.search and self.search.checked) or isinstance(error, UsageError):
                recorder.path.unlink()  # nothing was learnt, and the folder may be used again
                if not existed:
                    folder.rmdir()
            raise SetupError(self.secrets.scrub_everything(str(error))) from None
        finally:
            recorder.close()
        history = History.read(recorder.path)
        # With --client there is no file but the copy in the evidence, so replays name that.
        path = loaded.source.path if loaded.source.path.exists() else folder / bundle.TARGET_FILE
        report = self._write_evidence(history, session, path)
        set_ups = tuple(session.callers.first_set_ups.values()) if self.search else ()
        return Outcome(report, folder, history, path, self.interrupts.arrived, set_ups)

    def _write_evidence(self, history: History, session: Session, target_path: Path) -> Report:
        loaded = self.binding.loaded
        report = conclude(history, self.options.rules)
        document = session.documents.document
        attachments = evidence.Attachments(
            target_path,
            self.secrets.scrub(loaded.source.text),
            session.target_log,
            {document.name: self.secrets.scrub(document.content.decode(errors="replace")).encode()}
            if document
            else {},
        )
        bundle.write(report, history, attachments, self.signer)
        return report

    async def _conduct(self, recorder: Recorder, course: Course) -> Session:
        session = Session(self.binding, self.options, recorder, self.secrets)
        recorder.record(self._opening())
        loop = asyncio.get_running_loop()
        self.interrupts.pass_to(session.stop)
        if self.options.max_time:
            loop.call_later(self.options.max_time, session.stop, TimeoutError())
        working = asyncio.create_task(self._work(session, course))
        ends: list[asyncio.Future[Any]] = [working, session.stopped]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        unfinished = not self.search or self.search.owes_plans
        session.stop(RunStopped())  # what is still reported while it closes comes too late
        working.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await working
            if working.cancelled():
                raise session.stopped.result()
        except Exception as error:
            self._ended_early(session, first_error(error), unfinished)
        recorder.record(events.Closed())
        return session

    async def _work(self, session: Session, course: Course) -> None:
        same_build = build_check.same_build(session, self.asked)
        async with session.opened(), same_build, asyncio.TaskGroup() as group:
            self.search = Phases(session, group, self.seed, self.listen)
            await course(self.search)

    def _ended_early(self, session: Session, error: BaseException, unfinished: bool) -> None:
        checked = self.search and self.search.checked
        if isinstance(error, TimeoutError):
            if unfinished:
                session.doubt("--max-time ran out before the sweep and its audit were done.")
        elif isinstance(error, RunStopped) or (
            isinstance(error, SetupError)
            and checked
            and not session.recorder.failure
            and not isinstance(error, UsageError)
        ):
            session.doubt(str(error))
        else:
            raise error

    def _opening(self) -> events.Opened:
        main = self.binding.loaded.file.operations[self.binding.profile.acts[0]]
        options, file = self.options, self.binding.loaded.file
        served = f"{file.target.url} {main.request}"
        return events.Opened(
            format=events.FORMAT,
            version=version("chargeproof"),
            started=datetime.now(UTC).replace(microsecond=0),
            seed=self.seed,
            terms=self.binding.profile.terms,
            injector="toxiproxy" if options.uses_toxiproxy else "built-in",
            target=self.secrets.scrub(shlex.join(file.target.run) if file.target.run else served),
            partial=("one stored plan",) if self.replay else tuple(_left_out(options)),
            shard=options.shard,
            replay=self.replay,
            subjects=self.subjects,
            asked_subjects=tuple(self.asked),
            explores=(options.plans or 0) if "explore" in options.phases and not self.replay else 0,
            baseline=self.baseline.name,
            extra_rules=tuple(rule.id for rule in options.rules),
        )


def _narrowed(binding: Binding, options: Options) -> Binding:
    terms, phases = binding.profile.terms, set(options.phases)
    gained = phases & {"sweep"} | ({"fuzz"} if "fuzz" in phases and terms.has("openapi") else set())
    if "sweep" in phases or ("explore" in phases and options.plans):
        gained.add("plans")
    if not gained:
        raise SetupError("Those phases leave nothing to run. Fuzzing needs an `openapi` document.")
    capabilities = (terms.capabilities | gained) - (set() if "sweep" in phases else {"invalid"})
    faults = terms.faults if options.faults is None else frozenset(options.faults)
    faults -= frozenset(options.skip_faults or ())
    for name in sorted(faults - terms.faults):
        if name not in binding.contract.faults:
            raise SetupError(
                f"The fault {name} was asked for, and the contract `{terms.contract}` has no such"
                f" fault. Choose from: {', '.join(sorted(terms.faults))}."
            )
        need = next(each for each in FAULTS[name].needs if not terms.has(each))
        raise SetupError(
            f"The fault {name} was asked for, and cannot fire on this target. To fire it,"
            f" {TO_ADD[need]}. Or leave it out of --faults."
        )
    return _with_terms(binding, capabilities=capabilities, faults=faults)


def _with_terms(binding: Binding, **changes: Any) -> Binding:
    terms = msgspec.structs.replace(binding.profile.terms, **changes)
    return replace(binding, profile=msgspec.structs.replace(binding.profile, terms=terms))


def _left_out(options: Options) -> Iterator[str]:
    if set(options.phases) != set(PHASES):
        yield f"only the phases {', '.join(options.phases)}"
    if options.faults is not None:
        yield f"only the faults {', '.join(options.faults)}" if options.faults else "no faults"
    if options.skip_faults:
        yield f"without the faults {', '.join(options.skip_faults)}"
    if options.shard and options.shard[1] > 1:
        yield events.shard_in_words(options.shard)
