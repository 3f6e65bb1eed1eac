"""Values that one request reads and another uses, and credentials that are not plain headers."""

from base64 import b64encode


def test_a_request_is_not_sent_if_its_reply_could_not_be_read(bench, shop):
    shop.routes["GET /charges"] = lambda _: (200, shop.effects)
    found = "$response.body#$[?(@.id=='{id}')].id"
    bench.file["operations"]["get"] = {"request": "GET /charges", "read": {"id": found}}
    ran = bench.replay({"fault": "provider-decline"}, {"do": "get"})
    assert (ran.status, ran.broken) == (0, []), ran.output
    assert [each["placeholder"] for each in ran.events("skipped")][-1:] == ["id"]


def test_a_changed_amount_is_sent_though_a_set_up_has_read_one(bench, shop):
    shop.routes["POST /carts"] = lambda request: (200, request.json)
    cart = {"per": "intent", "request": "POST /carts", "json": {"amount": "{amount}"}}
    bench.file["setup"] = {"cart": cart | {"read": {"amount": "$response.body#/amount"}}}
    assert bench.replay({}, {"change": "amount"}).broken == []
    assert {each.json["amount"] for each in shop.requests_for("POST /charges")} == {1200, 1500}


def test_a_caller_may_sign_in_by_basic(bench, shop):
    bench.file["callers"] = [{"basic": ["ada", "correct-horse"]}]
    ran, encoded = bench.replay({}), b64encode(b"ada:correct-horse").decode()
    ran.assert_passed()
    assert shop.requests_for("POST /charges")[0].headers["authorization"] == f"Basic {encoded}"
    assert not any(each in ran.everything_written() for each in (encoded, "correct-horse"))


def test_a_figure_that_a_jobs_reply_lacks_is_not_read_as_nothing(bench, shop):
    def charge(request):
        _, made = shop.charge(request)
        is_replay = len(shop.requests_for("POST /charges")) % 2 == 0
        return 200, {"id": made["id"], "receipts": [] if is_replay else [made]}

    bench.act["read"]["amount"] = "$response.body#$.receipts[*].amount"
    shop.routes["POST /charges"] = charge
    bench.replay({}).assert_passed()
