"""Fetching the link that a reply gave, as it is and with its signature spoilt."""

import re
from contextlib import suppress
from typing import Final
from urllib.parse import urlsplit

from ..errors import SetupError
from ..history.events import Reading
from ..history.story import Call
from ..model.operations import SIGNED_DOWNLOAD, UNSIGNED_DOWNLOAD
from ..transport.client import parse_url
from ..transport.outgoing import Outgoing
from .attempt import Attempt
from .calls import Calls, signature_of

# A part of a path that may be a signature: it is long, or it is no plain word.
SECRET_PART: Final = re.compile(r"[\w-]{12,}|(?=[a-z_-]*[A-Z0-9])[\w-]{6,}")


async def fetch_every_way(calls: Calls, attempt: Attempt) -> None:
    bound = attempt.bound
    if SIGNED_DOWNLOAD not in bound.values or SIGNED_DOWNLOAD in bound.done:
        return
    bound.done.add(SIGNED_DOWNLOAD)
    link = str(bound.values[SIGNED_DOWNLOAD])
    with suppress(SetupError):  # not a URL, or on a host that may not be called
        calls.session.client.hosts.require(parse_url(link).host, "An artifact")
        await fetch(calls, attempt, SIGNED_DOWNLOAD, link)
        if signature := signature_of(link):
            forged = _spoilt(signature)
            calls.log.secrets.add(forged)
            for unsigned in (link.partition("?")[0], link.replace(signature, forged)):
                await fetch(calls, attempt, UNSIGNED_DOWNLOAD, unsigned)
        elif guessed := from_the_job_alone(link, str(bound.values.get("job", ""))):
            posts = (call.reading.evidence for call in calls.story.calls)
            if not any(post and post in link for post in posts):  # which is public by design
                await fetch(calls, attempt, UNSIGNED_DOWNLOAD, guessed)


def from_the_job_alone(link: str, job: str) -> str | None:
    """A link that names its job, with every other part of its path that may be a secret spoilt."""
    parts = urlsplit(link)
    around = re.split(rf"(?<![^\W_]){re.escape(job)}(?![^\W_])", parts.path)
    if not job or len(around) == 1:
        return None
    pieces = (SECRET_PART.sub(lambda part: _spoilt(part[0]), each) for each in around)
    return parts._replace(path=job.join(pieces)).geturl()


def _spoilt(secret: str) -> str:
    return ("B" if secret[0] in "Aa" else "a") + secret[1:]


async def fetch(calls: Calls, attempt: Attempt, kind: str, link: str) -> Call:
    """With no credentials: a link is a bearer URL."""
    client, request = calls.session.client, Outgoing("GET", link)
    await client.admit(request)
    call = calls.record_send(attempt, request, kind)
    response = await client.send(request, first_chunk_only=True)
    status = response.status or 0
    # A redirect is not followed, so it shows nothing either way.
    size = len(response.body) if 200 <= status < 300 else None
    calls.record_reply(call, response, Reading(size=size, mapped=300 <= status < 400))
    return call
