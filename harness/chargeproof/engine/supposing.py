"""Judging an opening check as if something had been learnt, to see whether that fits."""

from ..environment.session import Session
from ..history.events import Learnt
from ..history.store import learn
from ..history.story import Story
from ..judge.story import judge
from ..rules.applicability import judgeable


def broken_under(session: Session, story: Story, supposed: Learnt) -> set[str]:
    """The rules that the story would break, or still be suspected of breaking."""
    terms = learn(session.terms, supposed)
    found = judge(Story(terms, story.events), judgeable(session.binding.rules, terms))
    return {rule.id for rule, _ in (*found.breaches, *found.waiting)}
