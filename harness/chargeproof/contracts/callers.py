"""Plans that try each operation as someone with no right to it."""

from collections.abc import Iterable, Iterator

from ..model.operations import KINDS
from ..model.plan import Plan, Step
from ..model.profile import Profile
from .contract import plan


def keyless(profile: Profile, kinds: Iterable[str]) -> Iterator[Plan]:
    """Only what is closed to another tenant, or needs a role. Anything else may be public."""
    terms = profile.terms
    for kind in kinds:
        if terms.allows("intrude", kind) or terms.allows("role", kind):
            first = (Step(),) if KINDS[kind].about_intent else ()
            yield plan(*first, Step(do=kind, by="anonymous"))
