"""How a draft's caller signs in, from the operation's security requirements."""

from dataclasses import dataclass, field
from typing import Any, Final
from urllib.parse import quote

from .document import Node
from .draft_shapes import literal
from .operations import Operation, security_schemes, url_path

# The simplest to set up first.
KINDS: Final = ("bearer", "key", "client", "basic")


@dataclass(slots=True)
class Auth:
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    basic: list[str] | None = None
    token: dict[str, Any] | None = None
    unsupported: list[str] = field(default_factory=list)


def auth(operation: Operation, origin: str) -> Auth:
    schemes = security_schemes(operation.document)
    options = [option for option in operation.inherited("security").elements() if option.value]

    def effort(option: Node) -> int:
        kinds = (_kind(schemes[name]) for name in option.members())
        return sum(KINDS.index(kind) + 1 if kind else 100 for kind in kinds)

    found = Auth()
    for name, scopes in min(options, key=effort).members().items() if options else ():
        scheme = schemes[name]
        match _kind(scheme):
            case "bearer":
                found.headers["Authorization"] = "Bearer ${API_TOKEN}"
            case "key":
                _add_key(found, scheme)
            case "basic":
                found.basic = ["${API_USER}", "${API_PASSWORD}"]
            case "client":
                found.headers["Authorization"] = "Bearer {token}"
                found.token = _token_request(scheme, scopes, operation.prefixes()[0], origin)
            case _:
                found.unsupported.append(name)
    return found


def _kind(scheme: Node) -> str | None:
    kind = scheme.text("type").lower()
    if kind == "http":
        kind = scheme.text("scheme").lower()
    if kind in ("oauth2", "openidconnect"):
        return "client" if _token_url(scheme) else "bearer"
    return {"apikey": "key", "bearer": "bearer", "basic": "basic"}.get(kind)


def _token_url(scheme: Node) -> str:
    is_swagger_flow = scheme.text("flow") == "application"
    return (scheme if is_swagger_flow else scheme["flows"]["clientCredentials"]).text("tokenUrl")


def _add_key(found: Auth, scheme: Node) -> None:
    taken = sum("API_KEY" in value for value in (*found.headers.values(), *found.query.values()))
    secret = f"${{API_KEY_{taken + 1}}}" if taken else "${API_KEY}"
    name = literal(scheme.text("name"))
    if scheme.text("in") == "cookie":
        found.headers["Cookie"] = f"{quote(name)}={secret}"
    else:
        (found.query if scheme.text("in") == "query" else found.headers)[name] = secret


def _token_request(scheme: Node, scopes: Node, prefix: str, origin: str) -> dict[str, Any]:
    url = _token_url(scheme)
    path = url_path(url) if "//" in url or url.startswith("/") else f"{prefix}/{url}"
    # A bare path would be put after the server's prefix, which the token URL need not share.
    where = (origin if prefix else "") + quote(path or "/")
    scope = literal(" ".join(str(one.value) for one in scopes.elements()))
    return {
        "request": f"POST {where}",
        "per": "caller",
        "basic": ["${CLIENT_ID}", "${CLIENT_SECRET}"],
        "form": {"grant_type": "client_credentials", **({"scope": scope} if scope else {})},
        "read": {
            "token": "$response.body#/access_token",
            "expires_in": "$response.body#/expires_in",
        },
        "secret": ["token"],
    }
