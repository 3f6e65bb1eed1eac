"""Reading a curl command as the request that it would send."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from ..errors import SetupError
from ..openapi.draft_shapes import literal
from ..openapi.draft_toml import whole_text
from ..targetfile.decoding import from_json, nests_within
from ..targetfile.fields import METHODS
from ..targetfile.source import read_text
from .shapes import Field, Shape, mapped
from .shell import Variables, split

MAX_DEPTH: Final = 20
SHORT: Final = dict(
    pair.split("=")
    for pair in re.findall(
        r"\S+",
        """X=request H=header d=data u=user b=cookie G=get A=user-agent e=referer F=form E=cert
        s=silent S=show-error v=verbose i=include f=fail L=location k=insecure g=globoff 4=ipv4
        N=no-buffer #=progress-bar o=output w=write-out D=dump-header m=max-time c=cookie-jar""",
    )
)
DATA: Final = ("data", "data-raw", "data-binary", "data-ascii", "data-urlencode", "json")
WITH_A_VALUE: Final = frozenset(
    {*DATA, "request", "header", "user", "cookie", "user-agent", "referer", "url", "url-query"}
    | {"oauth2-bearer"}
    # The rest change only what curl prints, keeps or waits for.
    | {"output", "write-out", "dump-header", "max-time", "connect-timeout", "cookie-jar"}
    | {"retry", "retry-delay", "retry-max-time", "max-redirs", "noproxy"}
)
FLAGS: Final = frozenset(
    {"get", "silent", "show-error", "verbose", "include", "fail", "fail-with-body", "location"}
    | {"insecure", "globoff", "no-buffer", "progress-bar", "no-progress-meter", "compressed"}
    | {"http1.1", "http2", "ipv4", "basic", "retry-all-errors", "retry-connrefused"}
)
INSTEAD: Final = {
    "form": "A target file sends JSON or a plain form: give the fields with -d",
    "form-string": "A target file sends JSON or a plain form: give the fields with -d",
    **dict.fromkeys(
        ("cert", "key", "cacert"),
        "Learn on plain HTTP, then add the certificates to the file, as docs/auth.md shows",
    ),
}
# What a browser or the client adds by itself.
NOISE: Final = re.compile(
    r"sec-.*|accept-(language|encoding)|priority|content-length|connection|cache-control|pragma"
    r"|dnt|te|upgrade-insecure-requests|if-none-match|traceparent|tracestate|baggage|sentry-trace"
    r"|postman-token|expect|transfer-encoding|user-agent: mozilla/.*|accept: \*/\*"
    r"|host: (localhost|127\.0\.0\.1)(:\d+)?"
    r"|content-type: application/(json|x-www-form-urlencoded)( *;.*)?",
    re.IGNORECASE,
)
# The user may say where these go, and anything else in braces is a blank.
OURS: Final = re.compile(r"\{(key|ref|amount|account|intent|nonce|now)\}")
BLANK: Final = re.compile(r"\{\{ ?[\w.$-]+ ?\}\}|\{[A-Za-z_][\w-]*\}|<[A-Za-z_][\w -]*>")


@dataclass
class Curl:
    number: int
    origin: str
    shape: Shape
    nulls: list[str] = field(default_factory=list)  # TOML has none, so they are left out
    is_the_callers: bool = False  # it is sent with the first act's credentials
    reads_jar: str | None = None  # the files of -b and -c
    writes_jar: str | None = None


def read(number: int, given: str, variables: Variables) -> Curl:
    """`given` is the command, or @FILE."""
    try:
        return _Request(number, variables).read(split(text_of(given), variables))
    except SetupError as error:
        raise SetupError(f"curl {number}: {error}") from None


def text_of(option: str) -> str:
    return _file(option[1:]) if option.startswith("@") else whole_text(option)


def require_jars(curls: list[Curl]) -> None:
    """Cookies are kept from reply to request, so a jar is honoured if a command here fills it."""
    filled = {each.writes_jar for each in curls}
    for each in curls:
        if each.reads_jar and each.reads_jar not in filled:
            raise SetupError(
                f"curl {each.number}: nothing fills its cookie file. Put the command that logs in"
                " before it, with -c, or give the cookie as -b NAME=VALUE."
            )


def _file(name: str) -> str:
    return read_text(Path("/dev/stdin" if name == "-" else name), "file")


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            yield "url", word
            continue
        letters = "" if word.startswith("--") else word[1:]
        name, _, attached = word[2:].partition("=")
        typed = f"--{name}"
        while letters:
            typed, name, attached = f"-{letters[0]}", SHORT.get(letters[0], ""), letters[1:]
            letters = attached if name in FLAGS else ""
            if letters:
                yield name, ""
        if name in FLAGS:
            yield name, ""
        elif name not in WITH_A_VALUE:
            fix = INSTEAD.get(name, "Take it out, if the request works without it")
            raise SetupError(f"the option {typed} cannot be honoured. {fix}.")
        elif (value := attached or next(rest, None)) is None:
            raise SetupError(f"the option {typed} has no value. Paste the whole command.")
        else:
            yield name, value


class _Request:
    def __init__(self, number: int, variables: Variables) -> None:
        self._number, self._variables = number, variables
        self._headers: dict[str, str] = {}
        self._urls: list[str] = []
        self._data: list[str] = []
        self._query: list[str] = []
        self._given: dict[str, str] = {}
        self._nulls: list[str] = []
        self._user: list[str] = []

    def read(self, words: list[str]) -> Curl:
        if not words or not re.fullmatch(r"(.*[/\\])?curl(\.exe)?", words[0]):
            raise SetupError("it does not start with `curl`. Give the whole command, in quotes.")
        for name, value in _options(words[1:]):
            self._take(name, value)
        if len(self._urls) != 1:
            found = f"{len(self._urls)} words that are no option" if self._urls else "no URL"
            raise SetupError(f"it has {found}. Give one URL, and check the command's quotes.")
        origin, path, query = self._url(self._urls[0])
        data = "&".join(self._data) if self._data else None
        if "get" in self._given:
            self._query, data = [*self._query, *self._data], None
        method = self._given.get("request", "GET" if data is None else "POST").upper()
        if method not in METHODS:
            raise SetupError(f"the method {method} cannot be sent. Use {', '.join(METHODS)}.")
        parts = {
            "headers": {n: v for n, v in self._headers.items() if not _is_noise(n, v)},
            "query": _pairs("&".join([query, *self._query])),
            **(self._body(data) if data else {}),
            **({"basic": self._user} if self._user else {}),
        }
        shape = {"method": method, "path": path, **mapped(parts, self._template)}
        jars = self._given.get("cookie-file"), self._given.get("cookie-jar")
        return Curl(self._number, origin, shape, self._nulls, False, *jars)

    def _take(self, name: str, value: str) -> None:
        if name == "url":
            self._urls.append(value)
        elif name == "header":
            for each in _file(value[1:]).splitlines() if value.startswith("@") else [value]:
                self._header(each)
        elif name in ("data-urlencode", "url-query"):
            (self._query if name == "url-query" else self._data).append(_urlencoded(value))
        elif name in DATA:
            from_file = value.startswith("@") and name != "data-raw"
            self._data.append(_file(value[1:]).strip() if from_file else value)
        elif name == "user":
            self._basic(value)
        elif name == "oauth2-bearer":
            self._headers["Authorization"] = f"Bearer {value}"
        elif name == "cookie" and "=" not in value:
            self._given["cookie-file"] = value
        elif name in ("cookie", "user-agent", "referer"):
            self._headers[name.title()] = value
        else:
            self._given[name] = value

    def _header(self, text: str) -> None:
        name, colon, value = (part.strip() for part in text.partition(":"))
        is_named = re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name.removesuffix(";"), re.ASCII)
        if not is_named or not (colon or name.endswith(";")) or not value.isprintable():
            raise SetupError("one of its headers is not of the form -H 'Name: value'. Mend it.")
        if value:
            self._headers[name] = value

    def _basic(self, pair: str) -> None:
        self._user = list(pair.partition(":")[::2])

    def _url(self, typed: str) -> tuple[str, list[str], str]:
        """A base that is left open, as in $BASE/charges, is wherever the target is started."""
        base, slash, rest = typed.partition("/")
        if BLANK.fullmatch(base) or base in self._variables.blanks:
            typed = f"localhost{slash}{rest}"
        try:
            url = urlsplit(typed if "://" in typed else f"http://{typed}")
            port = f":{url.port}" if url.port else ""
        except ValueError:
            raise SetupError("its URL has a malformed host or port. Mend it.") from None
        if url.scheme not in ("http", "https") or not url.hostname:
            raise SetupError("its URL is not like http://127.0.0.1:8000/charges. Mend it.")
        if url.username:
            self._basic(f"{unquote(url.username)}:{unquote(url.password or '')}")
        host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
        host = "127.0.0.1" if host == "0.0.0.0" else host
        return (
            f"{url.scheme}://{host}{port}",
            [*map(self._segment, url.path.split("/")[1:])],
            url.query,
        )

    def _segment(self, text: str) -> str:
        if OURS.fullmatch(text):
            return text
        if BLANK.fullmatch(text) or re.fullmatch(r":[A-Za-z_]\w*", text):
            return self._variables.blank(text)
        return quote(text, safe=":@!$&'()*+,;=%")

    def _body(self, data: str) -> dict[str, Any]:
        stated = next((v for n, v in self._headers.items() if n.lower() == "content-type"), "")
        body = from_json(re.sub(r"(:\s*)(\{amount\})(?=\s*[,}])", r'\1"\2"', data))
        if isinstance(body, dict | list):
            if not nests_within(body, MAX_DEPTH):
                raise SetupError(f"its body nests more than {MAX_DEPTH} levels deep. Flatten it.")
            return {"json": self._without_nulls(body)}
        if "json" in stated or "json" in self._given or data.lstrip().startswith(("{", "[")):
            raise SetupError(
                "its body is not valid JSON. If your shell took some of its quotes, save the"
                " command in a file, and give --curl @FILE."
            )
        if "=" not in data or (stated and "urlencoded" not in stated):
            raise SetupError("its body is neither JSON nor a form, and no other can be sent.")
        return {"form": _pairs(data)}

    def _without_nulls(self, value: Any) -> Any:
        if isinstance(value, list):
            if None in value:
                raise SetupError("its body has a null in a list, which TOML cannot hold.")
            return [self._without_nulls(each) for each in value]
        if not isinstance(value, dict):
            return value
        self._nulls += [name for name, each in value.items() if each is None]
        return {name: self._without_nulls(each) for name, each in value.items() if each is not None}

    def _template(self, found: Field) -> Any:
        if not isinstance(found.value, str):
            return found.value
        *scheme, last = found.value.split(" ", found.part == "headers")
        if BLANK.fullmatch(last) and not OURS.fullmatch(last):
            return " ".join([*scheme, self._variables.blank(last)])
        # Splitting leaves the user's text at the even places, and our names at the odd ones.
        pieces = enumerate(OURS.split(found.value))
        return "".join(f"{{{piece}}}" if n % 2 else literal(piece) for n, piece in pieces)


def _is_noise(name: str, value: str) -> bool:
    return bool(NOISE.fullmatch(name) or NOISE.fullmatch(f"{name}: {value}"))


def _urlencoded(value: str) -> str:
    name, sign, text = (
        re.split("([=@])", value, maxsplit=1) if re.search("[=@]", value) else ("", "", value)
    )
    encoded = quote(_file(text) if sign == "@" else text, safe="")
    return f"{name}={encoded}" if name else encoded


def _pairs(text: str) -> dict[str, str]:
    """A table holds each name once, so `a[]` is numbered."""
    pairs: dict[str, str] = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        if name in pairs and "[]" not in name:
            raise SetupError(f"it gives `{name}` twice, which a target file cannot. Keep one.")
        spellings = (name.replace("[]", f"[{n}]", 1) for n in range(len(pairs) + 1))
        is_alone = text.count(name.partition("[")[0]) == 1
        pairs[name if is_alone else next(each for each in spellings if each not in pairs)] = value
    return pairs
