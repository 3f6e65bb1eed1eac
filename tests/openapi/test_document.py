import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from chargeproof.errors import SetupError
from chargeproof.hosts import Hosts
from chargeproof.openapi import sources
from chargeproof.openapi.conformance import bind
from chargeproof.openapi.document import load

JSON = {"content-type": "application/json"}
YAML = "swagger: 2.0\r\npaths:\r\n  /é:\r\n    post:\r\n      responses:\r\n        200: {}\r\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)
)


def replying(schema):
    return {"post": {"responses": {"200": {"content": {"application/json": {"schema": schema}}}}}}


@pytest.fixture
def served():
    """A loopback server's URL, and the pages that it serves. Any other path redirects."""
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in pages else 302)
            self.send_header("Location", "/api.json")
            self.end_headers()
            self.wfile.write(json.dumps(pages.get(self.path)).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", pages
        server.shutdown()


@pytest.fixture
def no_sockets(monkeypatch):
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda *_: pytest.fail("fetched"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_loads_as_people_save_it_and_keeps_its_bytes(document, encoding):
    loaded = document(YAML.encode(encoding))
    assert (loaded.name, loaded.content) == ("api.yaml", YAML.encode(encoding))
    assert bind(loaded, "POST", "/é").statuses == ("200",)


@pytest.mark.parametrize(
    ("content", "name", "reason"),
    [
        ("", "a.yaml", "no `openapi` or `swagger` field"),
        ("openapi: 4.0.0", "a.yaml", "is OpenAPI '4.0.0'"),
        ("a: 1\n b: [", "a.yaml", "line 2: not YAML"),
        ('{\n"a": }', "a.json", "line 2: not JSON"),
        (b"a: \xe9\xe9", "a.yaml", "not UTF-8"),
        ("a: !!python/name:os.getcwd ''", "a.yaml", "not YAML"),
        (LAUGHS, "a.yaml", "aliases expand"),
        ("a: &a [*a]", "a.yaml", "aliases expand"),
        ("a: " + "[" * 10**5, "a.yaml", "levels deep|nesting depth"),
        ("a: " + "[" * 100 + "]" * 100, "a.yaml", "more than 100 levels"),
        ('{"a":' * 10**5, "a.json", "more than 100 levels"),
        ('{"a":' * 101 + "1" + "}" * 101, "a.json", "more than 100 levels"),
    ],
    ids=range(12),
)
def test_a_bad_document_is_refused_with_the_reason(document, content, name, reason):
    with pytest.raises(SetupError, match=reason):
        document(content, name)


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(SetupError, match="There is no file"):
        load("api.yaml", tmp_path, Hosts())
    with (tmp_path / "api.yaml").open("wb") as file:
        file.truncate(sources.MAX_BYTES + 1)
    with pytest.raises(SetupError, match="past 32 MiB"):
        load("api.yaml", tmp_path, Hosts())


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        ("#/nowhere", "/paths/~1bad/post/.*/schema: `.ref` '#/nowhere' points at nothing"),
        ("#/x-loop", "at /x-loop: .* leads back to itself"),
        ("https://schemas.invalid/a.json", "--allow-host schemas.invalid"),
        ("../outside.json", "openapi-folders"),
        ("link.json", "openapi-folders"),
    ],
)
def test_a_bad_reference_stops_only_its_operation(
    document, tmp_path, no_sockets, reference, reason
):
    bad = {"$ref": reference}
    paths = {"/good": replying({"example": bad, "const": bad}), "/bad": replying(bad), "/item": bad}
    loaded = document(paths, "api/api.json", **{"x-loop": {"$ref": "#/x-loop"}})
    (tmp_path / "outside.json").write_text("{}")
    (tmp_path / "api/link.json").symlink_to(tmp_path / "outside.json")
    assert bind(loaded, "POST", "/good").check(200, JSON, json.dumps(bad).encode()) == ()
    with pytest.raises(SetupError, match=reason):
        bind(loaded, "POST", "/bad")
    with pytest.raises(SetupError):
        bind(loaded, "POST", "/item")


def test_references_reach_other_files_and_allowed_folders(document, tmp_path):
    document({"/p": replying({"$ref": "my%20parts.yaml#/Pay"})}, "api/api.json")
    (tmp_path / "api/my parts.yaml").write_text(
        "Pay: {required: [id], properties: {id: {$ref: '../common/id.yaml#id'}}}"
    )
    (tmp_path / "common").mkdir()
    (tmp_path / "common/id.yaml").write_text("Id: {$anchor: id, type: string}")
    checker = bind(load("api/api.json", tmp_path, Hosts(), [Path("common")]), "POST", "/p")
    assert checker.check(200, JSON, b"{}")[0].place == "my parts.yaml#/Pay/required"
    assert checker.check(200, JSON, b'{"id": 1}')[0].place.endswith("common/id.yaml#/Id/type")


def test_a_url_loads_with_its_references_but_no_redirect_or_file(served, tmp_path, monkeypatch):
    url, pages = served
    monkeypatch.setenv("HTTP_PROXY", url)  # a proxied request has another path, and is redirected
    (tmp_path / "local.json").write_text("{}")
    local = replying({"$ref": (tmp_path / "local.json").as_uri()})
    pages["/api.json"] = {"openapi": "3.1.0", "paths": {"/p": replying({"$ref": "s"}), "/l": local}}
    pages["/s"] = {"type": "object"}
    loaded = load(f"{url}/api.json", tmp_path, Hosts())
    assert bind(loaded, "POST", "/p").check(200, JSON, b"1")[0].place == "s#/type"
    with pytest.raises(SetupError, match="outside the document's folder"):
        bind(loaded, "POST", "/l")
    with pytest.raises(SetupError, match="answered 302"):
        load(f"{url}/moved", tmp_path, Hosts())
    monkeypatch.setattr(sources, "MAX_BYTES", 10)
    with pytest.raises(SetupError, match="takes the OpenAPI document past"):
        load(f"{url}/api.json", tmp_path, Hosts())


def test_a_url_on_another_host_is_refused(tmp_path, no_sockets):
    with pytest.raises(SetupError, match=r"--allow-host docs\.invalid"):
        load("https://docs.invalid/api.json", tmp_path, Hosts())
