"""Several commands, copied from a manual with their blanks, and no word of which is which."""

import json
from contextlib import suppress
from functools import partial
from urllib.error import HTTPError
from uuid import uuid4

import pytest

from support.shop import OPENER


def made(request, **more):
    return 201, {**json.loads(request.body or "{}"), "id": uuid4().hex, **more}


def test_the_act_is_the_command_that_reaches_the_provider(learn, shop):
    def subscribe(request):
        reply = made(request)
        shop.routes[f"POST /plans/{reply[1]['id']}/bills"] = partial(bill, request.json["price"])
        return reply

    def bill(price, request):
        status, own = made(request, status="open", price=price)
        shop.routes[f"POST /bills/{own['id']}/run"] = lambda _: run(own)
        shop.routes[f"GET /bills/{own['id']}"] = lambda _: (200, own)
        return status, own

    def run(own):
        if own["status"] == "open":
            own["status"] = "unknown"
            try:
                sent = {"amount": own["price"], "reference": own["id"]}
                own |= {"payment": shop.ask_provider("/v1/payments", sent)["id"], "status": "paid"}
            except (OSError, KeyError):
                pass
        return 200, own

    shop.routes["POST /plans"] = subscribe
    file = learn(
        """/plans --json '{"price": 1900}'""",
        "/plans/<id>/bills --json {}",
        "/bills/<id>/run -X POST",
        "/bills/<id>",
    ).file
    requests = {name: each["request"] for name, each in file["operations"].items()}
    assert requests == {"act": "POST /bills/{bill_id}/run", "poll": "GET /bills/{bill_id}"}
    assert file["witness"]["effect"]["request"] == "POST /v1/payments"


def test_each_provider_route_gets_its_own_sample_and_the_marker(learn, shop):
    orders = {}

    def order(request):
        given = request.json
        if (own := orders.get(given["order_no"])) is None:
            own = orders[given["order_no"]] = {"id": uuid4().hex, "stage": "unknown"}
            try:
                paid = {"amount": given["value_cents"], "source": given["payment_token"]}
                own["charge"] = shop.ask_provider("/charges", paid)["charge"]["number"]
                card = {"value": given["value_cents"], "to": given["recipient"]}
                own["card"] = shop.ask_provider("/cards", card)["serial"]
                own["stage"] = "delivered"
            except (OSError, KeyError):
                pass
        return 201, own

    shop.routes["POST /orders"] = order
    body = {"order_no": "A-1", "value_cents": 2500, "payment_token": "tok", "recipient": "a@b.c"}
    samples = '{"charge": {"number": "ch_1"}}', '{"serial": "card_1"}'
    options = [word for each in samples for word in ("--provider-reply", each)]
    ran = learn(f"/orders --json '{json.dumps(body)}'", options=options)
    act = ran.file["operations"]["act"]
    assert (act["json"]["order_no"], "headers" in act) == ("{key}", False)
    assert ran.file["terms"]["effects-per-intent"] == 2
    assert "take turns" not in ran.output


@pytest.fixture
def credits(shop):
    """Accounts with credits, of which each job takes two. `ref` is unique within an account."""
    accounts = {}

    def open_account(_):
        accounts[token := uuid4().hex] = own = {"credits": 0, "jobs": {}}
        name = uuid4().hex
        shop.routes[f"POST /admin/accounts/{name}/topups"] = partial(top_up, own)
        return 201, {"account": name, "token": token}

    def top_up(own, request):
        own["credits"] += request.json["credits"]
        return 200, {}

    def start(request):
        own, ref = accounts[request.headers["authorization"][7:]], request.json["ref"]
        if ref not in own["jobs"]:
            if own["credits"] < 2:
                return 402, {}
            own["credits"] -= 2
            own["jobs"][ref] = job = {"id": uuid4().hex, "status": "unknown"}
            try:
                sent = shop.ask_provider("/sms", {"text": request.json["text"]})
                job["status"] = {"SENT": "sent", "REJECTED": "failed"}.get(sent["state"], "queued")
            except (OSError, KeyError):
                pass
            own["credits"] += 2 * (job["status"] == "failed")
        return 200, own["jobs"][ref]

    def balance(request):
        return 200, {"credits": accounts[request.headers["authorization"][7:]]["credits"]}

    shop.routes |= {"POST /admin/accounts": open_account, "POST /texts": start}
    shop.routes["GET /balance"] = balance
    return (
        "/admin/accounts -X POST",
        """/admin/accounts/<account>/topups --json '{"credits": 30}'""",
        """/texts -H 'Authorization: Bearer <token>' --json '{"ref": "t-1", "text": "Hi"}'""",
        "/balance -H 'Authorization: Bearer <token>'",
    )


def test_a_flat_price_a_key_within_an_account_and_a_decline_in_a_200(learn, credits):
    file = learn(*credits, options=("--provider-reply", '{"id": "s_1", "state": "SENT"}')).file
    operations = file["operations"]
    assert (file["contract"], file["prices"]) == ("budget", {"call": "1"})
    assert operations["balance"]["money"] == {"format": "units", "price": "0.5"}
    assert operations["act"]["json"] == {"ref": "{key}", "text": "{ref}"}
    assert file["witness"]["effect"]["decline"]["reply"]["state"] == "REJECTED"


def test_a_sample_is_what_a_lookup_shows_once_the_job_is_done(learn, shop):
    transfers = {}

    def pay(request):
        if (own := transfers.get(key := request.headers["idempotency-key"])) is None:
            own = transfers[key] = {"id": uuid4().hex, "status": "unknown"}
            shop.routes[f"GET /payouts/{own['id']}"] = lambda _: refreshed(own)
            with suppress(OSError, KeyError):
                note(own, shop.ask_provider("/transfers", request.json))
        return 201, own

    def note(own, transfer):
        words = {"PENDING": "with_bank", "SETTLED": "paid"}
        own |= {"transfer": transfer["id"], "status": words.get(transfer["state"], "failed")}

    def refreshed(own):
        try:
            if own["status"] == "with_bank":
                with OPENER.open(f"{shop.provider}/transfers/{own['transfer']}") as reply:
                    note(own, json.load(reply))
        except HTTPError:
            pass
        return 200, own

    shop.routes["POST /payouts"] = pay
    file = learn(
        """/payouts -H 'Idempotency-Key: k' --json '{"amount": 500, "reference": "rent"}'""",
        "/payouts/<id>",
        options=("--provider-reply", '{"id": "tr_1", "state": "SETTLED"}'),
    ).file
    assert file["witness"]["lookup"]["request"] == "GET /transfers/{transfer_id}"
    assert file["witness"]["effect"]["statuses"]["pending"] == "PENDING"
    assert "with_bank" in file["operations"]["act"]["states"]["accepted"]


def test_a_job_that_is_named_by_its_caller_and_billed_by_a_later_lookup(learn, shop):
    wallets = {}

    def open_wallet(request):
        wallets[token := uuid4().hex] = {"left": request.json["credits"], "jobs": {}}
        return 201, {"token": token}

    def own(request):
        return wallets[request.headers["authorization"][7:]]

    def start(request):
        wallet, given = own(request), request.json
        shop.routes[f"GET /jobs/{given['ref']}"] = partial(show, given["ref"])
        if given["ref"] not in wallet["jobs"]:
            if any(job["hold"] for job in wallet["jobs"].values()):
                return 409, {"error": "busy"}
            if wallet["left"] < 2 * given["ceiling"]:
                return 402, {}
            job = wallet["jobs"][given["ref"]] = {"state": "queued", "hold": 2 * given["ceiling"]}
            wallet["left"] -= job["hold"]
            with suppress(OSError, KeyError):
                sent = {"limit": given["ceiling"], "text": given["text"]}
                job["run"] = shop.ask_provider("/runs", sent)["id"]
        return show(given["ref"], request)

    def show(name, request):
        wallet = own(request)
        if not (job := wallet["jobs"].get(name)):
            return 404, {}
        with suppress(OSError, KeyError):
            run = job["hold"] and shop.ask_provider(f"/runs/{job['run']}", None)
            if run and run["state"] == "finished" and run["cost"]["final"]:
                wallet["left"] += job["hold"] - run["cost"]["credits"]
                job |= {"state": "done", "hold": 0}
        return 200, job

    shop.routes |= {"POST /wallets": open_wallet, "POST /jobs": start}
    shop.routes["GET /balance"] = lambda request: (200, {"left": own(request)["left"]})
    samples = (
        '{"id": "r_1", "state": "queued", "cost": {"credits": 0, "final": false}}',
        '{"id": "r_1", "state": "finished", "cost": {"credits": 4, "final": true}}',
    )
    caller, job = "-H 'Authorization: Bearer <token>'", {"ref": "j-1", "text": "Hi", "ceiling": 9}
    file = learn(
        """/wallets --json '{"credits": 500}'""",
        f"/jobs {caller} --json '{json.dumps(job)}'",
        f"/jobs/j-1 {caller}",
        f"/balance {caller}",
        options=[word for each in samples for word in ("--provider-reply", each)],
    ).file
    assert file["operations"]["get"]["request"] == "GET /jobs/{key}"
    assert (file["terms"]["hold-factor"], file["terms"]["locks-account"]) == ("2", True)
    assert file["witness"]["lookup"]["reply"]["cost"] == {"credits": "{cost}", "final": "{final}"}
