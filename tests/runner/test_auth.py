import ssl
import time
from base64 import b64encode
from itertools import count
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import trustme

from support.shop import Server, Shop


class Issuer:
    """Mints tokens, of which the shop takes only the latest."""

    def __init__(self, shop, **reply):
        self.numbers, self.valid, self.reply = count(1), set(), reply
        shop.tenant_of = lambda request: request.headers.get("authorization") in self.valid

    def __call__(self, _):
        token = f"minted-{next(self.numbers)}-q7x"
        self.valid.add(f"Bearer {token}")
        return 200, {"access_token": token, **self.reply}


@pytest.fixture
def oauth(bench, shop, serve, monkeypatch):
    """Client credentials, from a token endpoint on another origin."""
    monkeypatch.setenv("CLIENT_SECRET", "s3cret/of+client")
    server = serve()
    server.routes["POST /token"] = server.issuer = Issuer(shop)
    bench.file["callers"] = [{"headers": {"Authorization": "Bearer {access}", "X-Org": "acme"}}]
    bench.file["setup"] = {
        "oauth": {
            "request": f"POST {server.url}/token",
            "basic": ["client-1", "${CLIENT_SECRET}"],
            "form": {"grant_type": "client_credentials"},
            "read": {
                "access": "$response.body#/access_token",
                "expires_in": "$response.body#/expires_in",
            },
        }
    }
    return server


def test_client_credentials_mint_one_token_for_the_run(bench, shop, oauth):
    ran = bench.sweep()
    assert ran.status == 0, ran.output
    [request] = oauth.seen
    pair = b64encode(b"client-1:s3cret%2Fof%2Bclient").decode()
    assert request.headers["authorization"] == f"Basic {pair}"
    assert parse_qsl(request.body.decode()) == [("grant_type", "client_credentials")]
    assert "x-org" not in request.headers
    assert shop.seen[0].headers["x-org"] == "acme"


@pytest.mark.parametrize(("field", "tries"), [("grant_type", 2), ("mode", 1)])
def test_an_endpoint_that_does_not_decode_gets_the_plain_pair(bench, shop, oauth, field, tries):
    plain = f"Basic {b64encode(b'client-1:s3cret/of+client').decode()}"

    def issue(request):
        sent = request.headers["authorization"]
        return oauth.issuer(request) if sent == plain else (401, {})

    oauth.routes["POST /token"] = issue
    bench.file["setup"]["oauth"]["form"] = {field: "client_credentials"}
    assert (bench.check().status, len(oauth.seen)) == (0, tries)


def test_an_encoded_pair_that_is_echoed_stays_secret(bench, shop, oauth):
    oauth.routes["POST /token"] = lambda r: (500, {"sent": r.headers["authorization"]})
    assert '{"sent": "Basic [secret]"}' in bench.check().output


def test_a_token_is_renewed_when_its_life_is_over(bench, shop, oauth):
    oauth.issuer.reply["expires_in"] = 0
    assert bench.replay().status == 0
    sent = [request.headers["authorization"] for request in shop.seen]
    assert len(sent) == len(set(sent)) > 1


def test_a_revoked_token_is_renewed_and_is_no_finding(bench, shop, oauth):
    def charge_then_revoke(request):
        reply = shop.charge(request)
        if len(shop.seen) == 2:
            oauth.issuer.valid.clear()
        return reply

    shop.routes["POST /charges"] = charge_then_revoke
    ran = bench.replay()
    assert ran.status == 0, ran.output
    assert [event["status"] for event in ran.events("replied")] == [201, 201, 401, 201, 201]
    assert len(oauth.seen) == 2


def test_a_minted_token_is_secret_whatever_it_is_called(bench, shop, oauth):
    shop.routes["POST /charges"] = lambda r: (201, shop.charge(r)[1] | {"echo": r.headers})
    written = bench.replay().everything_written()
    assert "acme" in written
    assert "minted-1" not in written


def test_refused_client_credentials_are_a_set_up_fault(bench, shop, oauth):
    oauth.routes["POST /token"] = lambda r: (401, {"invalid_client": r.headers["authorization"]})
    ran = bench.check()
    assert ran.status == 2
    assert "[setup.oauth] got 401" in ran.output
    assert '{"invalid_client": "Basic [secret]"}' in ran.output


def test_a_token_under_another_name_is_not_shown(bench, shop, oauth):
    bench.file["setup"]["oauth"]["read"]["access"] = "$response.body#/token"
    ran = bench.check()
    assert ran.status == 2
    assert "which has: access_token." in ran.output
    assert "minted" not in ran.output


def test_each_caller_logs_in_as_itself(bench, shop):
    shop.routes["POST /login"] = lambda r: (200, {"jwt": f"jwt-of-{r.json['user']}"})
    bench.file["callers"] = [
        {"headers": {"Authorization": "Bearer {jwt}"}, "values": {"user": user}}
        for user in ("ann", "bob")
    ]
    login = {"request": "POST /login", "json": {"user": "{user}"}, "per": "caller"}
    bench.file["setup"] = {"login": login | {"read": {"jwt": "$response.body#/jwt"}}}
    ran = bench.sweep()
    assert ran.status == 0, ran.output
    assert [request.json["user"] for request in shop.requests_for("POST /login")] == ["ann", "bob"]
    sent = {request.headers["authorization"] for request in shop.requests_for("POST /charges")}
    assert sent == {"Bearer jwt-of-ann", "Bearer jwt-of-bob"}


def test_a_rate_limit_is_waited_out_and_is_no_finding(bench, shop):
    early, until = [], [0.0]

    def limited(request):
        if len(shop.seen) == 2:
            until[0] = time.monotonic() + 1
            return 429, {}, {"Retry-After": 1}
        early.extend([request] * (time.monotonic() < until[0] - 0.05))
        return shop.charge(request)

    shop.routes["POST /charges"] = limited
    ran = bench.replay()
    assert ran.status == 0, ran.output
    assert early == []


def test_a_pause_of_an_hour_ends_the_run_inconclusive(bench, shop):
    limit = 429, {}, {"Retry-After": 3600}
    shop.routes["POST /charges"] = lambda r: limit if shop.effects else shop.charge(r)
    ran = bench.replay()
    assert ran.status == 3
    assert "Lift its rate limit" in ran.reasons


def test_a_token_endpoint_that_asks_for_a_pause_is_asked_again(bench, shop, oauth):
    limit = 429, {}, {"Retry-After": 0}
    oauth.routes["POST /token"] = lambda r: oauth.issuer(r) if len(oauth.seen) > 1 else limit
    assert bench.check().status == 0


class TestMutualTls:
    @pytest.fixture
    def context(self, bench):
        ca = trustme.CA()
        ca.cert_pem.write_to_path("ca.pem")
        client = ca.issue_cert("client.example")
        client.cert_chain_pems[0].write_to_path("client.pem")
        client.private_key_pem.write_to_path("client.key")

        def context(demand):
            made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            ca.issue_cert("127.0.0.1").configure_cert(made)
            ca.configure_trust(made)
            made.verify_mode = demand
            return made

        return context

    @pytest.fixture(autouse=True)
    def secured(self, bench, shop, serve, context):
        secured = serve(Shop(shop.provider, tls=context(ssl.CERT_REQUIRED)))
        bench.target |= {"url": secured.url, "ca": "ca.pem", "ready": "/healthz"}
        bench.file["callers"][0] |= {"certificate": "client.pem", "private-key": "client.key"}

    def test_a_private_ca_and_a_client_certificate_work(self, bench):
        ran = bench.replay()
        assert ran.status == 0, ran.output

    @pytest.mark.parametrize("left_out", [["ca"], ["ca", "ready"]])
    def test_an_unknown_ca_is_named(self, bench, left_out):
        for setting in left_out:
            del bench.target[setting]
        ran = bench.check()
        assert ran.status == 2
        assert 'ca = "ca.pem"' in ran.output

    def test_a_file_that_is_not_pem_is_named(self, bench):
        Path("client.key").write_text("not a key")
        ran = bench.check()
        assert ran.status == 2
        assert "PEM file" in ran.output

    def test_the_certificate_goes_to_no_other_origin(self, bench, serve, context):
        class Inspecting(Server):
            def finish_request(self, connection, address):
                connection.do_handshake()
                shown.append(connection.getpeercert())
                super().finish_request(connection, address)

        shown, other = [], serve(Inspecting(tls=context(ssl.CERT_OPTIONAL)))
        other.routes["POST /warm"] = lambda _: (200, {})
        bench.file["setup"] = {"warm": {"request": f"POST {other.url}/warm"}}
        assert bench.check().status == 0
        assert shown == [None]
