"""What a plan has left in an account of the pool, for the plan that takes it next."""

from decimal import Decimal

from ..environment.pool import Pooled
from ..history.story import NEVER, Story
from ..judge.story import judge
from ..rules.books import ledger_statements
from ..rules.funds import approved
from ..rules.jobs import jobs_of, room
from .calls import Calls


def left_in(calls: Calls, account: str, before: Pooled) -> tuple[Decimal, Decimal]:
    """The least and the most. They allow for a defect, for which no later plan is to blame."""
    story, session = calls.story, calls.session
    if account not in story.accounts:
        return before.least, before.most
    least, most = room(story, account)
    judged = judge(story, session.rules)
    if is_wrong := judged.breaches or judged.waiting:
        sent = (job for job in jobs_of(story, account) if job.all_visits)
        least -= sum(job.hold for job in sent if not job.subject.acts[0].sent.audit)
    if is_wrong or (story.fired and not ledger_statements(story)):
        most = approved(story, account, NEVER, NEVER)[1]
    return least, most


def seconds_to_settle(story: Story, account: str) -> float:
    """Books may lag, and a gateway may yet learn by itself what a job in doubt has cost."""
    terms = story.terms
    may_learn = terms.has("ledger") and (terms.has("provider-lookup") or terms.has("webhook"))
    jobs = jobs_of(story, account) if may_learn and account in story.accounts else ()
    is_open = any(job.visits and job.must_settle > story.events[-1].seq for job in jobs)
    return terms.settle_within + is_open * max(terms.watch, terms.lease)
