"""Which part each curl command plays: an act, a set-up, a read, or another caller."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from ..errors import SetupError
from ..history.credentials import SENSITIVE_NAME, is_opaque
from ..targetfile import guessing
from ..targetfile.template import names
from .curl import Curl
from .shapes import BODIES, Field, Shape, best, content, fields, with_values

TENANT: Final = re.compile(
    r"\b(account|user|customer|tenant|team|org(ani[sz]ation)?|project|merchant|wallet|workspace"
    r"|work|client|shop|store)\b"
)
# The last word of a request that pays for what an earlier one made.
PAYS: Final = re.compile(
    r"pay(ments?)?|charges?|checkout|confirm|submit|send|execute|purchase|collect"
)
PREPARES: Final = re.compile(
    r"\b(login|sign ?(in|up)|register|o?auth\d?|sessions?|tokens?|keys?|admin|customers?|users?"
    r"|accounts?|org(ani[sz]ation)?s?|teams?|tenants?|workspaces?|projects?|wallets?|buyers?"
    r"|top ?ups?|credits?|fund|deposits?|payment methods?|cards?)$"
)
STAFF: Final = frozenset({"admin", "operator", "ops"})


@dataclass
class Caller:
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def table(self) -> dict[str, Any]:
        return {name: given for name, given in vars(self).items() if given}


@dataclass
class Cast:
    acts: list[Curl]
    before: list[Curl]  # they come before the first act
    reads: list[Curl]
    after: list[Curl]  # the other writes
    callers: list[Caller]

    @property
    def curls(self) -> list[Curl]:
        return [*self.before, *self.acts, *self.reads, *self.after]


def cast_of(curls: Sequence[Curl], after: int = 0) -> Cast:
    """`after` is the number of a command that was tried as the act, and called no provider."""
    firsts: dict[tuple[str, ...], Curl] = {}
    repeats: list[tuple[Curl, Curl]] = []
    for curl in curls:
        if curl.origin.replace("localhost", "127.0.0.1") != curls[0].origin.replace(
            "localhost", "127.0.0.1"
        ):
            raise SetupError(f"curl {curl.number} goes to another origin than curl 1. Use one.")
        first = firsts.setdefault(_endpoint(curl.shape), curl)
        if first is not curl:
            repeats.append((first, curl))
    distinct = list(firsts.values())
    writes = [each for each in distinct if each.shape["method"] != "GET"] or distinct[:1]
    act = min(
        (each for each in writes if each.number > after), key=lambda each: _act_rank(each, writes)
    )
    at = writes.index(act)
    further = [each for each in writes[at + 1 :] if _is_like_an_act(each, act)]
    rest = [each for each in writes[at + 1 :] if each not in further]
    early = [each for each in rest if PREPARES.search(_last_words(each))]
    cast = Cast(
        acts=[act, *further],
        before=[*writes[:at], *early],
        reads=[each for each in distinct if each not in writes],
        after=[each for each in rest if each not in early],
        callers=[Caller()],
    )
    _find_callers(cast, repeats)
    return cast


def key_field(shape: Shape) -> Field | None:
    return best(fields(shape, "headers", *BODIES, "query"), guessing.key_rank)


def is_credential(found: Field) -> bool:
    return bool(SENSITIVE_NAME.search(found.place[-1])) and not guessing.key_rank(found.place)


def _endpoint(shape: Shape) -> tuple[str, ...]:
    """Ids and tenants in a path make no other endpoint. Another procedure in a body does."""
    path = (
        "" if is_opaque(each) or each.isdecimal() or _names_tenant(shape, n) else each
        for n, each in enumerate(shape["path"])
    )
    called = (e.text for e in content(shape) if e.pointer in ("/json/method", "/json/params/name"))
    return shape["method"], *path, *(called if "jsonrpc" in shape.get("json", ()) else ())


def _names_tenant(shape: Shape, index: int) -> bool:
    """As the second segment of /shops/north/orders does."""
    before = shape["path"][index - 1] if 0 < index < len(shape["path"]) - 1 else ""
    return before.endswith("s") and bool(TENANT.fullmatch(before[:-1]))


def _last_words(curl: Curl) -> str:
    return guessing.words(" ".join(curl.shape["path"][-2:]))


def _extends(later: Curl, earlier: Curl) -> bool:
    path = earlier.shape["path"]
    return len(later.shape["path"]) > len(path) + 1 and later.shape["path"][: len(path)] == path


def _pays_for(later: Curl, earlier: Curl) -> bool:
    return _extends(later, earlier) and bool(PAYS.fullmatch(later.shape["path"][-1]))


def _act_rank(curl: Curl, writes: list[Curl]) -> tuple[bool, ...]:
    at = writes.index(curl)
    is_paid_for = any(_pays_for(later, curl) for later in writes[at + 1 :])
    is_once_only = key_field(curl.shape) or any(_pays_for(curl, each) for each in writes[:at])
    is_said, path = "key" in names(curl.shape), curl.shape["path"]
    prepares = PREPARES.search(_last_words(curl)) or not STAFF.isdisjoint(path[:2])
    return is_paid_for, bool(prepares), not is_said, not is_once_only, not PAYS.fullmatch(path[-1])


def _is_like_an_act(curl: Curl, act: Curl) -> bool:
    names_an_object = _extends(curl, act) or PREPARES.search(_last_words(curl))
    return bool(key_field(curl.shape)) and not names_an_object


def _find_callers(cast: Cast, repeats: list[tuple[Curl, Curl]]) -> None:
    """Credentials go into [[callers]], and so does whatever else tells two tenants apart."""
    owner, act = cast.callers[0], cast.acts[0]
    own = [each for each in fields(act.shape, "headers", "query") if is_credential(each)]
    others: list[tuple[Curl, dict[Field, Any]]] = []
    for first, curl in repeats:
        parts = ("headers", "query", "basic", "path", *BODIES)
        theirs = {each.pointer.lower(): each.value for each in fields(curl.shape, *parts)}
        differing = {
            each: value
            for each in fields(first.shape, *parts)
            if (value := theirs.get(each.pointer.lower(), each.value)) != each.value
            and (first in cast.before or _tells_tenants(first.shape, each))
            and not guessing.key_rank(each.place)
        }
        if not differing or first not in (act, *cast.before):
            raise SetupError(
                f"curl {curl.number} repeats curl {first.number}, and is no other caller. Give it"
                " another tenant's credentials, or leave it out."
            )
        others.append((first, differing))
        own += [e for e in differing if first is act and e.part == "headers" and e not in own]
    for each in own:
        getattr(owner, each.part)[each.place[-1]] = each.value
    for curl in cast.curls:
        same = [e for e in fields(curl.shape, "headers", "query") if _is_among(e, own)]
        curl.is_the_callers = bool(same)
        curl.shape = with_values(curl.shape, dict.fromkeys(each.pointer for each in same))
    for first, differing in others:
        cast.callers.append(caller := Caller(dict(owner.headers), dict(owner.query)))
        for each, value in differing.items():
            if first is act and each in own:
                getattr(caller, each.part)[each.place[-1]] = value
            else:
                name = _value_name(first.shape, each)
                owner.values.setdefault(name, each.value)
                caller.values[name] = value
    for curl in cast.curls:
        parts = ("headers", "query", "basic", "path", *BODIES)
        named = ((e, _value_name(curl.shape, e)) for e in fields(curl.shape, *parts))
        moved = {e.pointer: f"{{{name}}}" for e, name in named if owner.values.get(name) == e.value}
        curl.shape = with_values(curl.shape, moved)
    for caller in cast.callers:
        caller.values = owner.values | caller.values


def _is_among(found: Field, own: list[Field]) -> bool:
    return any((e.pointer.lower(), e.value) == (found.pointer.lower(), found.value) for e in own)


def _tells_tenants(shape: Shape, found: Field) -> bool:
    if found.part == "path":
        return _names_tenant(shape, int(found.place[0]))
    is_named = bool(TENANT.search(found.name)) and "agent" not in found.name
    return found.part == "basic" or is_credential(found) or is_named


def _value_name(shape: Shape, found: Field) -> str:
    if found.part == "basic":
        user = "caller_user" if shape["basic"][1] else "caller_key"
        return user if found.pointer.endswith("0") else "caller_password"
    if found.part == "path" and _names_tenant(shape, index := int(found.place[0])):
        return f"caller_{shape['path'][index - 1][:-1]}"
    return f"caller_{found.name.replace(' ', '_')}"
