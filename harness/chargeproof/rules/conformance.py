"""Rules on replies against their documents. The comparison is made as each reply is read."""

from ..history.story import Story
from .rule import KEPT, Breach, Verdicts, rule


def _problems(story: Story, rule_id: str) -> Verdicts:
    for call in story.calls:
        found = [problem for problem in call.reading.problems if problem.rule == rule_id]
        for problem in found[:1]:
            where = f" (document: {problem.place})" if problem.place else ""
            cause = f"{call.reply and call.reply.status} {problem.place}"
            yield Breach(problem.message + where, call.last, "", call, cause)
        if call.reading.checked and not found:
            yield KEPT


@rule(
    "schema-violation",
    broken_when="a documented reply has another type or body than its document gives,"
    " or a success status is undocumented",
    hint="Change the reply, or the document, so that generated clients can read it.",
    needs="openapi|output-schema",
)
def schema_violation(story: Story) -> Verdicts:
    return _problems(story, "schema-violation")


@rule(
    "undocumented-status",
    broken_when="an error status is not in the OpenAPI document",
    hint="Add the status to the document, with what a caller should do about it.",
    severity="warning",
    needs="openapi",
)
def undocumented_status(story: Story) -> Verdicts:
    return _problems(story, "undocumented-status")
