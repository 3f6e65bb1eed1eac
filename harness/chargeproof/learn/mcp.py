"""A call of an MCP tool needs the protocol's handshake, which the preset knows."""

from ..targetfile.presets import DATA
from ..targetfile.source import Source
from .cast import Cast
from .lab import SetUp
from .shapes import fields, with_values


def handshake(cast: Cast) -> list[SetUp]:
    """Also gives each act the session's headers, in place of those that were typed."""
    act = cast.acts[0].shape
    if not isinstance(body := act.get("json"), dict) or body.get("method") != "tools/call":
        return []
    version = next((e.text for e in fields(act, "headers") if e.name == "mcp protocol version"), "")
    preset = Source.read(DATA / "presets" / "mcp.toml", "preset").parse()
    if version > preset["setup"]["initialize"]["json"]["params"]["protocolVersion"]:
        return []  # later revisions have no handshake
    headers = preset["operations"]["act"]["headers"]
    for caller in cast.callers:
        caller.headers = {n: v for n, v in caller.headers.items() if n.lower() != "mcp-session-id"}
    for each in cast.acts:
        typed = (e for e in each.shape["headers"] if e.lower() in map(str.lower, headers))
        each.shape = with_values(each.shape, {f"/headers/{name}": None for name in typed})
        each.shape["headers"] |= headers
    cast.before = [each for each in cast.before if each.shape["path"] != act["path"]]
    return [
        SetUp(
            name,
            act | {"headers": table["headers"], "json": table["json"]},
            table["per"],
            table.get("read", {}),
            table.get("optional", []),
        )
        for name, table in preset["setup"].items()
    ]
