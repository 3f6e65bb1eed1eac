"""The tables that describe a route's replies."""

from typing import Annotated, Any

from pydantic import Field

from .fields import Expressions, Headers, Table

Status = Annotated[int, Field(ge=200, le=599)]


class Reply(Table):
    status: Status = 200
    headers: Headers = {}
    reply: Any = None
    """The body: a table or list is sent as JSON, a string as it is."""


class Decline(Reply):
    status: Status = 402


class Refused(Reply):
    status: Status = 400


class OtherReply(Reply):
    commits: bool = False
    """Whether this reply reports an effect that happened."""


class Pages(Table):
    """How a list is cut into pages. Its entries are then newest first."""

    limit: Expressions = []
    size: Annotated[int, Field(ge=1, le=1000)] = 10
    """The limit, if the request gives none."""
    largest: Annotated[int, Field(ge=1, le=1000)] = 100
    """The most that a page holds, whatever the request asks for."""
    after: Expressions = []
    """The id of the last entry of the page before."""
    before: Expressions = []
