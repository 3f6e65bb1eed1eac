"""The opening check of a target that is a command."""

from ..environment.session import Session
from ..errors import RunStopped, SetupError
from ..history.events import Learnt
from ..history.story import Call, Story
from ..targetfile.template import names
from .preflight import empty_witness_reads


def inspect(session: Session, story: Story) -> None:
    """What the client does wrong is left to the rules. Only what spoils every plan stops a run."""
    assert session.witness
    call, sends = story.calls[0], story.effects(story.calls[0].sent.ref)
    if session.witness.unmatched or not sends:
        problem = next(iter(session.witness.unmatched), None) or _never_called(session, call)
        raise SetupError(session.secrets.scrub_everything(problem))
    # The file describes the gateway, so a key that is missing may well be the client's defect.
    for empty in dict.fromkeys(empty_witness_reads(session, story)):
        session.note(f"{empty}\nIf the client does send that value, put the expression right.")
    if not call.answered:
        raise RunStopped(f"With no fault in play, the client was {_ending(session, call)}")
    if not call.reading.mapped and call.reply and call.reply.exit:
        session.doubt(
            "With no fault in play, the client gave no report, so it may not understand the"
            f" witness's `reply`. It {_ending(session, call)}"
        )
    elif call.reading.mapped and call.outcome == "unknown" and _was_told_of_success(story):
        session.note(
            "With no fault in play, the provider committed and the client reported `unknown`. If"
            " it cannot read the witness's `reply`, little of what it does was tested."
        )
    routes = session.file.witness.routes if session.file.witness else {}
    keyed = (routes[send.arrived.route] for send in sends if send.arrived.provider_key)
    seen = {
        "report": call.reading.mapped,
        "sent-key": any(route.deduplicates for route in keyed),
        "sent-credential": session.witness.holders.were_seen,
    }
    session.learn(Learnt(gained=frozenset(name for name in seen if seen[name])))


def _was_told_of_success(story: Story) -> bool:
    return any(visit.committed_at < visit.end for visit in story.visits)


def _ending(session: Session, call: Call) -> str:
    assert call.reply
    how = f"exited with {call.reply.exit}" if call.answered else call.reply.error
    how = f"stopped, {how}" if call.reply.endless else how
    return f"{how}.{session.deployment.log.ending() or ' It printed nothing.'}"


def _never_called(session: Session, call: Call) -> str:
    assert session.witness
    target, interceptor = session.file.target, session.interceptor
    variables = [name for name, value in target.env.items() if "witness" in names(value)]
    given = f"${variables[0]}" if variables else '"{witness}"'
    if session.witness.requests:
        cause = "It called the witness, but on no route of the kind `effect` or `authorize`."
    elif session.doubts:
        cause = session.doubts[0]
    elif interceptor and interceptor.failed_handshakes:
        cause = (
            "It does not trust this run's CA. Make it use $SSL_CERT_FILE, or take its base URL"
            f" from {given}."
        )
    elif not (variables or interceptor or "witness" in names(target.run)):
        cause = 'Nothing tells it where the witness is. Add env = { BASE_URL = "{witness}" }.'
    elif call.reply and call.reply.exit:
        cause = "It seems to have failed before its first call."
    else:
        cause = (
            f"It may have called the real provider. Make it take its base URL from {given}, which"
            " has no path."
        )
    ending = f"{'' if call.answered else 'was '}{_ending(session, call)}"
    return f"The client never asked the witness for a payment. {cause}\nIt {ending}"
