"""From a curl command to a file that passes `check`, on services of several shapes."""

import json
import tomllib
import urllib.request
from decimal import Decimal
from functools import partial
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlencode
from urllib.request import Request
from uuid import uuid4

import pytest

from support.bench import SHOP
from support.shop import OPENER

JSON = {"Content-Type": "application/json"}
CHARGE = """/charges -H 'Authorization: Bearer first-tenant' -H "Idempotency-Key: $(uuidgen)" \
    --json '{"amount": 500, "reference": "order 1"}'"""


def once(shop, line, key_of, work):
    """A route that runs `work` once for each key."""
    done = {}

    def route(request):
        if (key := key_of(request)) not in done:
            done[key] = 409, {"error": "busy"}
            try:
                done[key] = work(request)
            except Exception:
                done[key] = 502, {"status": "unknown"}
        return done[key]

    shop.routes[line] = route


def test_a_started_target_is_learnt_with_no_credential_in_the_file(bench, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "second-tenant")
    monkeypatch.setenv("PYTHONPATH", str(Path(SHOP).parent))
    other = 'curl https://api.example.com/charges -d a=1 -H "Authorization: Bearer $OTHER_TOKEN"'
    env = ["PROVIDER_URL={witness}", "STATE_DIR={scratch}", "PSP_SECRET=hunter22"]
    ran = bench.command(
        *("learn", "--curl", f"curl https://api.example.com{CHARGE}", "--curl", other),
        *(word for each in env for word in ("--env", each)),
        *("-o", "elsewhere/file.toml", "--", "{python}", "-S", SHOP, "--api-key", "k-12345"),
    )
    assert ran.status == 0, ran.output
    assert "export CALLER_TOKEN=..." in ran.output
    assert "Next: chargeproof run elsewhere/file.toml" in ran.output
    text = Path("elsewhere/file.toml").read_text()
    for secret in ("first-tenant", "second-tenant", "hunter22", "k-12345"):
        assert secret not in text + ran.output
    file = tomllib.loads(text)
    assert (file["target"]["url"], file["target"]["ready"]) == (
        "http://127.0.0.1:{port}",
        "/healthz",
    )
    assert [each["headers"]["Authorization"] for each in file["callers"]] == [
        "Bearer ${CALLER_TOKEN}",
        "Bearer ${OTHER_TOKEN}",
    ]
    assert file["operations"]["act"] == {
        "request": "POST /charges",
        "headers": {"Idempotency-Key": "{key}"},
        "json": {"amount": "{amount}", "reference": "{ref}"},
        "read": {"evidence": "$response.body#/id", "amount": "$response.body#/amount"},
    }
    assert file["witness"]["effect"]["read"] == {"amount": "$request.body#/amount"}


def test_the_file_that_is_learnt_from_a_broken_target_finds_its_defect(learn, shop):
    shop.forget_keys()
    assert "✗ double-effect" in learn(CHARGE, status=1).output


def test_a_form_with_an_unnamed_key_and_a_provider_with_words_of_its_own(learn, shop):
    def form(request):
        return dict(parse_qsl(request.body.decode()))

    def pay(request):
        fields = form(request)
        cents = int(Decimal(fields["total"]) * 100)
        try:
            made = shop.ask_provider("/transfers", {"cents": cents, "text": fields["narrative"]})
        except HTTPError as error:
            return 200, {"ok": False, "reason": "declined" if error.code == 402 else "unclear"}
        assert made["state"] == "approved"
        return 200, {"ok": True, "bank": made["transferId"], "amount_cents": cents}

    once(shop, "POST /payouts", lambda request: form(request)["order_no"], pay)
    file = learn("/payouts -d total=45.50 -d order_no=A1 -d narrative=rent").file
    act, effect = file["operations"]["act"], file["witness"]["effect"]
    assert act["form"] == {"total": "{amount}", "order_no": "{key}", "narrative": "{ref}"}
    assert (file["money"], effect["money"]) == ({"format": "decimal-string"}, {"format": "minor"})
    assert act["money-of"] == {"amount": {"format": "minor"}}
    assert act["read"]["evidence"] == "$response.body#/bank"
    assert [each["is"] for each in act["outcomes"]] == ["failed", "unknown"]
    assert effect["reply"].keys() == {"id", "status", "cents", "text", "state", "transferId"}
    assert effect["reply"]["state"] == "approved"


@pytest.fixture
def jobs(shop):
    """A 202, and a poll that asks the provider about its job, or searches for one that was lost."""

    def ask(path):
        with OPENER.open(shop.provider + path, timeout=10) as reply:
            return json.load(reply)

    def start(request):
        order = {"uid": (name := uuid4().hex), "state": "OPEN"}
        shop.routes[f"GET /status/{name}"] = lambda _: show(order)
        sent = {
            "amount": request.json["price"]["value"],
            "memo": request.json["memo"],
            "order": name,
        }
        try:
            order["job"] = shop.ask_provider("/jobs", sent)["id"]
        except OSError as error:
            order["state"] = "DENIED" if getattr(error, "code", 0) == 402 else "OPEN"
        return 202, {"uid": name, "state": "OPEN"}, {"Location": f"/status/{name}"}

    def show(order):
        try:
            if order["state"] == "OPEN":
                order["job"] = order.get("job") or ask(f"/jobs?order={order['uid']}")[0]["id"]
                words = {"succeeded": "BOOKED", "failed": "DENIED"}
                order["state"] = words.get(ask(f"/jobs/{order['job']}")["status"], "OPEN")
        except (OSError, LookupError, TypeError):
            pass
        return 200, {"status": "ok", "data": order}

    once(shop, "POST /orders", lambda request: request.json["dedupeKey"], start)
    return """/orders --json '{"dedupeKey": "k", "memo": "m", "price": {"value": "9.99"}}'"""


def test_a_202_is_followed_and_the_provider_s_lookups_are_proved(learn, jobs):
    file = learn(jobs).file
    act, routes = file["operations"]["act"], file["witness"]
    assert act["json"] == {"dedupeKey": "{key}", "memo": "{ref}", "price": {"value": "{amount}"}}
    assert file["operations"]["poll"] == {"request": "GET /status/{id}"}
    assert act["read"]["evidence"] == "$response.body#/data/job"
    assert (act["states"]["committed"], act["states"]["failed"]) == ("BOOKED", "DENIED")
    assert "OPEN" in act["states"]["accepted"]
    assert routes["effect"]["statuses"].keys() == {"pending", "succeeded", "failed"}
    search = next(e for e in routes.values() if isinstance(e, dict) and e["request"] == "GET /jobs")
    assert (search["reply"], search["read"]) == ("{items}", {"key": "$request.query.order"})


def test_a_mock_s_reply_is_copied_without_its_secrets(learn, serve):
    mock = serve()
    mock.routes["POST /effects"] = lambda request: (
        201,
        {"id": f"tr_{uuid4().hex}", "amount": request.json["amount"], "client_secret": "hunter22"},
    )
    effect = learn(CHARGE, options=("--provider", mock.url)).file["witness"]["effect"]
    assert effect["status"] == 201
    assert effect["reply"] == {
        "id": "tr_{id}",
        "amount": "$request.body#/amount",
        "client_secret": "witness-client-secret",
    }


def test_a_sample_stands_for_a_reply_that_cannot_be_guessed(learn, shop):
    def effect(charge):
        voucher = shop.ask_provider("/effects", charge)["voucher"]
        assert voucher["reference"] == charge["reference"]
        return voucher["claim_code"]

    once(shop, "POST /charges", shop.key_of, lambda request: (201, {"id": effect(request.json)}))
    sample = '{"voucher": {"reference": "r", "claim_code": "GC-1"}}'
    reply = learn(CHARGE, options=("--provider-reply", sample)).file["witness"]["effect"]["reply"]
    assert reply == {"voucher": {"reference": "$request.body#/reference", "claim_code": "GC-{id}"}}


def test_stripe_is_known_by_its_calls(learn, shop):
    def ask(_, charge):
        form = urlencode({"amount": charge["amount"], "description": charge["reference"]})
        request = urllib.request.Request(f"{shop.provider}/v1/charges", form.encode())
        with OPENER.open(request, timeout=10) as reply:
            return json.load(reply)

    shop.ask_provider = ask
    witness = learn(CHARGE).file["witness"]
    assert witness == {"listen": shop.provider[7:], "use": "stripe", "intercept": False}


def test_a_login_and_an_order_come_first_and_hand_on_their_values(learn, shop):
    def order(request):
        name, made = f"ord_{uuid4().hex}", request.json
        once(
            shop,
            f"POST /orders/{name}/pay",
            lambda _: name,
            lambda _: (200, {"id": shop.effect(made)}),
        )
        return (
            (201, {"id": name}) if request.headers["authorization"] == "Bearer new" else (401, {})
        )

    shop.routes |= {"POST /login": lambda _: (200, {"access_token": "new"}), "POST /orders": order}
    stale = "-H 'Authorization: Bearer stale'"
    ran = learn(
        "/login -d password=hunter22",
        f"""/orders {stale} --json '{{"amount": 5, "note": "n"}}'""",
        f"/orders/42/pay -X POST {stale}",
    )
    assert ran.file["callers"] == [{"headers": {"Authorization": "Bearer {access_token}"}}]
    assert [each["per"] for each in ran.file["setup"].values()] == ["caller", "intent"]
    assert ran.file["setup"]["order"]["json"] == {"amount": "{amount}", "note": "{ref}"}
    assert ran.file["operations"]["act"]["request"] == "POST /orders/{order_id}/pay"
    assert "hunter22" not in ran.output


def test_a_tenant_in_the_path_and_a_cancel_are_found(learn, shop):
    def work(request):
        made = {"id": f"job_{uuid4().hex}", "status": "done", "paid": shop.effect(request.json)}
        shop.routes[f"{request.line.replace('POST', 'GET')}/{made['id']}"] = lambda _: (200, made)
        return 201, made

    for name in ("north", "south"):
        once(shop, f"POST /shops/{name}/charges", shop.key_of, work)
    file = learn(
        f"/shops/north{CHARGE}",
        f"/shops/south{CHARGE}",
        "/shops/north/charges/42 -H 'Authorization: Bearer first-tenant'",
        "/shops/north/charges/42/cancel -X POST -H 'Authorization: Bearer first-tenant'",
    ).file
    assert [each["values"]["caller_shop"] for each in file["callers"]] == ["north", "south"]
    assert (
        file["operations"]["cancel"]["request"] == "POST /shops/{caller_shop}/charges/{id}/cancel"
    )


def test_an_invoice_gets_a_new_number_and_is_paid_its_own_total(learn, shop):
    invoices = {}

    def invoice(request):
        if invoices.setdefault(request.json["number"], made := request.json) is not made:
            return 409, {"error": "number taken"}

        def collect(paying):
            assert paying.json["amount"] == made["amount"]
            return 200, {"id": shop.effect(made)}

        name = f"inv_{uuid4().hex}"
        once(shop, f"POST /invoices/{name}/collect", lambda r: r.json["attempt_key"], collect)
        return 201, {"id": name}

    shop.routes["POST /invoices"] = invoice
    ran = learn(
        """/invoices --json '{"number": "A1", "amount": 500, "note": "n"}'""",
        """/invoices/42/collect --json '{"attempt_key": "try-1", "amount": 500}'""",
    )
    assert ran.file["setup"]["invoice"]["json"]["number"] == "{intent}"
    assert ran.file["operations"]["act"]["json"] == {"attempt_key": "{key}", "amount": "{amount}"}


def test_an_error_does_not_show_a_secret_that_the_target_has_just_made(learn, shop):
    shop.routes["POST /charges"] = lambda _: (400, {"token": "rq_made_just_now"})
    assert "rq_made_just_now" not in learn(CHARGE, status=2).output


def test_a_gateway_s_balance_and_its_unit_are_found_by_what_moved(learn, shop):
    books = {}

    def fund(request):
        books[key := f"sk-{uuid4().hex}"] = {"limit": request.json["quota"], "used": 0, "calls": 0}
        return 200, {"key": key}

    def chat(request):
        own = books[request.headers["authorization"][7:]]
        if own["used"] + 10 * request.json["max_tokens"] > own["limit"]:
            return 429, {"error": {"code": "quota_exceeded"}}
        try:
            made = shop.ask_provider("/v1/chat/completions", request.json)
        except (OSError, ValueError):  # it does not stream
            return 502, {}
        own["used"] += 10 * made["usage"]["completion_tokens"]
        own["calls"] += 1
        return 200, made

    shop.routes |= {"POST /admin/keys": fund, "POST /v1/chat/completions": chat}
    shop.routes["GET /usage"] = lambda request: (200, books[request.headers["authorization"][7:]])
    file = learn(
        """/v1/chat/completions -H 'Authorization: Bearer sk-old' --json \
            '{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'""",
        "/usage -H 'Authorization: Bearer sk-old'",
        """/admin/keys -H 'Authorization: Bearer admin-key' --json '{"quota": 5000}'""",
    ).file
    operations, unit = file["operations"], {"format": "units", "price": "0.0001"}
    assert (file["contract"], file["preset"]) == ("budget", "openai")
    assert operations["balance"]["read"] == {
        "spent": "$response.body#/used",
        "approved": "$response.body#/limit",
    }
    assert operations["balance"]["money"] == operations["fund"]["money"] == unit
    assert operations["act"]["outcomes"] == [
        {"is": "refused", "status": 429, "when": {"$response.body#/error/code": "quota_exceeded"}}
    ]


def test_a_wallet_is_opened_and_then_funded_with_little(learn, shop):
    wallets = {}

    def deposit(token, request):
        wallets[token] += request.json["cents"]
        return 200, {}

    def open_wallet(_):
        wallets[token := f"w_{uuid4().hex}"] = 0
        shop.routes[f"POST /wallets/{token[2:]}/deposits"] = partial(deposit, token)
        return 200, {"id": token[2:], "token": token}

    def turn(request):
        if wallets[token := request.headers["authorization"][7:]] < request.json["max_cents"]:
            return 402, {}
        wallets[token] -= (held := request.json["max_cents"])
        try:
            made = shop.ask_provider("/runs", request.json)["run"]
        except (OSError, KeyError):
            return 502, {}
        wallets[token] += held - made["cost"]
        return 200, {"id": made["run_id"]}

    shop.routes |= {"POST /wallets": open_wallet, "POST /turns": turn}
    shop.routes["GET /balance"] = lambda r: (200, {"left": wallets[r.headers["authorization"][7:]]})
    file = learn(
        "/wallets --json {}",
        """/wallets/42/deposits --json '{"deposit_id": "d1", "cents": 400}'""",
        """/turns -H 'Authorization: Bearer w_old' --json '{"prompt": "Hi", "max_cents": 50}'""",
        "/balance -H 'Authorization: Bearer w_old'",
        options=("--provider-reply", '{"run": {"run_id": "r1", "cost": 3}}'),
    ).file
    assert file["contract"] == "budget"
    assert file["operations"]["fund"]["json"] == {"deposit_id": "{nonce}", "cents": "{amount}"}


def test_a_request_that_does_not_work_is_named_with_its_status(learn):
    ran = learn("/charges -H 'Idempotency-Key: 1' -d amount=1", status=2)
    assert "`POST /charges` got 401" in ran.output
    assert ran.file is None


def test_a_target_with_no_key_gets_a_file_that_says_so(learn, shop):
    shop.forget_keys()
    ran = learn(CHARGE.replace("Idempotency-Key", "X-Trace-Id"), status=2)
    assert "nothing in POST /charges is an idempotency key" in ran.output


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--provider", "https://sandbox.invalid", "--", "true"], "--allow-host sandbox.invalid"),
        (["--listen", "127.0.0.1:0"], "--allow-host api.invalid"),
        (["--env", "A={witnes}", "--", "true"], "Did you mean `witness`?"),
        (["--env", "A", "--", "true"], "NAME=VALUE"),
        (["--", "false"], "`false` exited with 1"),
        ([], "Give the command that starts the target"),
    ],
)
def test_it_keeps_to_loopback_and_names_what_is_missing(bench, options, phrase):
    ran = bench.command("learn", "--curl", "curl https://api.invalid/a -d a=1", *options)
    assert (ran.status, phrase in ran.output) == (2, True), ran.output
    assert not Path("chargeproof.toml").exists()


def test_an_mcp_call_gets_its_handshake_and_its_request_id_is_no_result(learn, shop):
    def serve(request):
        call = request.json
        if call["method"] != "tools/call":
            return 200, {"result": {"protocolVersion": "2025-11-25"}}, {"Mcp-Session-Id": "s-4711"}
        status, result = shop.routes["tool"](request)
        is_known = request.headers["mcp-session-id"] == "s-4711"
        return 200 if is_known else 404, {
            "id": call["id"],
            "result": result | {"isError": status > 200},
        }

    def arguments(request):
        return request.json["params"]["arguments"]

    once(
        shop,
        "tool",
        lambda r: arguments(r)["request_key"],
        lambda r: (200, {"made": shop.effect(arguments(r))}),
    )
    shop.routes["POST /mcp"] = serve
    tool = {"name": "send", "arguments": {"text": "Hi", "request_key": "k"}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool})
    file = learn(f"/mcp -H 'mcp-session-id: old' --json '{body}'").file
    assert list(file["setup"]) == ["initialize", "initialized"]
    assert file["operations"]["act"]["read"] == {"evidence": "$response.body#/result/made"}


def test_a_header_that_is_kept_over_retries_may_be_the_provider_s_key(learn, shop):
    def pay(request):
        headers, body = {"X-Attempt-Group": uuid4().hex}, json.dumps(request.json).encode()
        for _ in range(2):
            try:
                with OPENER.open(Request(f"{shop.provider}/pay", body, JSON | headers)) as reply:
                    return 201, {"id": json.load(reply)["id"]}
            except OSError:
                continue
        return 502, {}

    once(shop, "POST /charges", lambda request: request.headers["idempotency-key"], pay)
    effect = learn(CHARGE).file["witness"]["effect"]
    assert effect["read"]["key"].lower() == "$request.header.x-attempt-group"
    assert "deduplicates" not in effect
