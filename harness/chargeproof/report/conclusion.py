"""From a history to its report. A run and `verify` both come by their verdict here."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal, DecimalException
from typing import Final

from ..contracts import CONTRACTS
from ..errors import SetupError
from ..history.store import History
from ..history.story import Story
from ..judge.candidates import Candidate, Occurrence
from ..judge.findings import Findings
from ..model import faults
from ..model.plan import FAULT_CHECK
from ..model.terms import Terms
from ..rules import jobs
from ..rules.applicability import could_apply, why_not_applicable
from ..rules.rule import Rule
from .model import FORMAT, Coverage, Finding, Report, RuleResult, Status, Verdict
from .points import Points

UNCHECKED: Final = {
    "witness": (),
    "probe": (
        "Effects were listed afterwards, by a probe. Provider faults, and success that is claimed"
        " before its commit, were not tested.",
    ),
    "replies": (
        "Only the API's own replies were seen. Whether effects happened, or happened twice,"
        " was not tested.",
    ),
}


def conclude(history: History, extra_rules: Sequence[Rule] = ()) -> Report:
    try:
        return _report(history, extra_rules)
    except DecimalException:
        raise SetupError(f"{history.path} is damaged: an amount in it is no number.") from None


def _report(history: History, extra_rules: Sequence[Rule]) -> Report:
    opened, terms = history.opened, history.terms
    if terms.contract not in CONTRACTS:
        raise SetupError(f"{history.path} uses a contract that this release does not have.")
    rules = (*CONTRACTS[terms.contract].rules, *extra_rules)
    book = Findings(terms, rules)
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    requests, watched, overshoot = 0, 0.0, Decimal(0)
    read_amount = read_evidence = read_currency = False
    points = Points()
    # `check` only shows these. What they break is for a run to confirm.
    for story in (each for each in history.stories() if each.began.spec.name != FAULT_CHECK):
        book.add(story)
        points.add(story)
        read_currency = read_currency or _compared_currency(story)
        requests += len(story.calls)
        watched = max(watched, story.events[-1].at - story.began.at)
        overshoot = max(overshoot, jobs.overshoot(story)) if terms.allowance else overshoot
        read_amount = read_amount or any(v.arrived.amount is not None for v in story.visits)
        read_evidence = read_evidence or any(call.reading.evidence for call in story.calls)
        for call in story.calls:
            if call.reply and call.reply.status and call.reading.checked:
                statuses[call.sent.operation][str(call.reply.status)] += 1
    findings = tuple(_finding(history, book, each, n) for n, each in enumerate(book.by_cause(), 1))
    explained = book.explained()
    results = tuple(
        _result(history, book, rule, findings, explained.get(rule.id)) for rule in rules
    )
    expired = [w for w in terms.waivers if w.expires < opened.started.date()]
    failed = expired or any(f.severity == "error" and not f.waiver for f in findings)
    # A failing target is expected to leave rules unexercised, and needs no list of them.
    doubts = (
        *_doubts(history, book, () if failed else results),
        *map(_suspect_stub, points.stubs(usual=False)),
    )
    current = (w for w in terms.waivers if w.expires >= opened.started.date() and w.known is None)
    unused = tuple(w.rule for w in current if all(finding.waiver != w for finding in findings))
    verdict: Verdict = "fail" if failed else "inconclusive" if doubts else "pass"
    return Report(
        format=FORMAT,
        verdict=verdict,
        seed=opened.seed,
        truth=terms.truth,
        injector=opened.injector,
        contract=terms.contract,
        version=opened.version,
        started=opened.started,
        seconds=round(history.seconds, 2),
        target=opened.target,
        subjects=opened.subjects,
        partial=opened.partial,
        shard=opened.shard,
        plans=len(history.plans),
        requests=requests,
        events=history.events,
        watched=round(watched, 2),
        faults={
            name: book.fired[name] for name in faults.ALL if name in {*terms.faults, *book.fired}
        },
        reasons=(*(f"The waiver of {w.rule} expired on {w.expires}." for w in expired), *doubts),
        notes=(
            *UNCHECKED[terms.truth],
            *_half_tested(terms, results, read_amount, read_evidence, read_currency),
            *history.notes,
            *(
                f"Writes to the stub [witness.{name}] were not counted as effects."
                for name in points.stubs(usual=True)
            ),
            *(f"The waiver of {rule} is unused. Remove it." for rule in unused),
            *_notes(history, book, findings, overshoot),
        ),
        points=points.coverage(),
        baseline=opened.baseline,
        unused_waivers=unused,
        rules=results,
        findings=findings,
        coverage=tuple(
            Coverage(
                operation=name, documented=documented, seen=dict(sorted(statuses[name].items()))
            )
            for name, documented in history.documented.items()
        ),
    )


def _in_order(names: frozenset[str]) -> tuple[str, ...]:
    return tuple(name for name in faults.ALL if name in names)


def _finding(history: History, book: Findings, group: list[Candidate], number: int) -> Finding:
    case, *others = group
    best, (reproduced, replays) = case.best, case.reproduced
    waiver = book.waiver_of(best)
    return Finding(
        rule=best.rule.id,
        severity=best.rule.severity,
        operation=best.operation,
        id=best.identity,
        faults=_in_order(best.faults),
        also=tuple(_in_order(other.best.faults) for other in others),
        steps=len(best.spec.steps),
        replay=f"findings/{number}.json",
        message=best.message,
        hint=_hint(best),
        reproduced=reproduced,
        replays=replays,
        plan=best.plan,
        event=best.event,
        note=best.note,
        first_plan=case.first.plan,
        cause=best.cause,
        waiver=waiver if waiver and waiver.expires >= history.opened.started.date() else None,
    )


def _hint(found: Occurrence) -> str:
    """What rests on an assumption about the provider says how to withdraw it."""
    hint = found.hint or found.rule.hint
    if any(aim.is_error_after_commit for aim in found.spec.aims()):
        hint += (
            " If your provider never acts and then answers 5xx, set `errors-commit = false` on its"
            " route in [witness]."
        )
    return hint


def _result(
    history: History, book: Findings, rule: Rule, findings: Sequence[Finding], cause: str | None
) -> RuleResult:
    own = [finding for finding in findings if finding.rule == rule.id]
    exercised, to_test = book.exercised[rule.id], why_not_applicable(rule, history.terms)
    if history.opened.replay:
        to_test = to_test or "run the whole target, not one plan"
    status: Status
    if any(not finding.waiver for finding in own):
        status = "failed" if rule.severity == "error" else "warned"
    elif own:
        status = "waived"
    elif cause:
        status = "explained"
    elif exercised:
        status = "passed"
    else:
        status = "not-applicable" if to_test else "not-exercised"
    return RuleResult(
        id=rule.id,
        status=status,
        exercised=max(exercised, len(own)),
        severity=rule.severity,
        broken_when=rule.broken_when,
        to_test=to_test if status == "not-applicable" else None,
        applies=status != "not-applicable" or could_apply(rule, history.terms),
        explained_by=cause if status == "explained" else None,
        under_fault={f: n for (name, f), n in sorted(book.under_fault.items()) if name == rule.id},
    )


def _doubts(history: History, book: Findings, results: Sequence[RuleResult]) -> Iterator[str]:
    terms = history.terms
    yield from history.doubts
    if not history.closed and not history.doubts:
        yield "The run was cut off before its end."
    yield from list(book.unsure)[:10]
    if terms.truth == "replies" and not terms.has("trusted-replies"):
        yield (
            "Nothing shows what really happened. Add a [witness.effect] or a [probe],"
            ' or accept that with truth = "replies".'
        )
    for case in book.unexamined():
        if not case.confirmed:
            yield f"A breach of {case.first.rule.id} was seen, and not confirmed alone in time."
    required = () if history.opened.replay else terms.required_rules
    for result in results:
        if result.status == "not-exercised" and result.severity == "error":
            yield f"The rule {result.id} was never exercised."
        elif result.id in required and not result.exercised:
            yield f"The rule {result.id} is required, and was not exercised."
    if results and not any(result.exercised for result in results):
        yield "No rule was exercised."
    for fault in terms.required_faults:
        if not book.fired[fault] and not history.opened.replay:
            yield f"The fault {fault} is required, and never fired."


def _suspect_stub(name: str) -> str:
    return (
        f"Only after a fault, the target wrote to the stub [witness.{name}] about an intent. That"
        " may be a second charge. If it causes an effect, give it that `kind`. If it cannot, say"
        " `harmless = true`."
    )


def _compared_currency(story: Story) -> bool:
    named = any(call.sent.currency or call.sent.typed_currency for call in story.calls)
    return named and any(visit.arrived.currency for visit in story.visits)


def _half_tested(
    terms: Terms,
    results: Sequence[RuleResult],
    read_amount: bool,
    read_evidence: bool,
    read_currency: bool,
) -> Iterator[str]:
    """What a rule that passed did not compare, since the target file does not read it."""
    passed = {result.id for result in results if result.status == "passed"}
    if (
        "wrong-amount" in passed
        and terms.has("witness")
        and terms.allows("change", "amount")
        and not read_amount
    ):
        yield (
            "wrong-amount did not check the amount that reaches the provider."
            " Add `read.amount` to the witness's route that pays."
        )
    if (
        "wrong-amount" in passed
        and terms.has("witness")
        and (read_amount or terms.allows("change", "amount"))
        and not (read_currency or terms.has("currency") or terms.has("ledger"))
    ):
        yield (
            "wrong-amount did not check the currency that reaches the provider."
            " That needs an act that names a currency, and `read.currency` at the witness."
        )
    unnamed = terms.has("witness") and not (read_evidence or terms.has("command"))
    if "invented-success" in passed and unnamed:
        yield (
            "invented-success did not check the provider's id."
            " If replies carry it, add `read.evidence` to the request that pays."
        )


def _notes(
    history: History, book: Findings, findings: Sequence[Finding], overshoot: Decimal
) -> Iterator[str]:
    terms = history.terms
    for rule, count in Counter(case.first.rule.id for case in book.dismissed()).items():
        if all(finding.rule != rule for finding in findings):
            yield f"{count} apparent {rule} under load did not last, and did not recur alone."
    if terms.has("witness") and not terms.has("errors-commit"):
        statuses = faults.ERRORS_AFTER_COMMIT.values()
        untried = [str(each) for each in statuses if not terms.allows("commits", str(each))]
        which = "5xx" if len(untried) == len(statuses) else " or ".join(untried)
        if untried:
            yield f"A {which} after a commit was not tried: the target file rules it out."
    if terms.allowance:
        allowed, seen = terms.money.show(terms.allowance), terms.money.show(overshoot)
        yield f"The target file allows overspending by {allowed}. The most seen was {seen}."
