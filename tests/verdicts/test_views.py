"""A mistake in a request that reads a job back is the file's, and no finding against the target."""

import time

import pytest


@pytest.fixture
def lookup(bench, shop):
    """The shop finds a charge by its key, once `lag` seconds have passed."""
    made, charge = {}, shop.charge

    def remember(request):
        status, reply = charge(request)
        made.setdefault(request.headers["idempotency-key"], (time.monotonic(), reply))
        return status, reply

    def serve(path, lag=0):
        def find(request):
            at, reply = made[request.query["key"]]
            return (200, reply) if time.monotonic() > at + lag else (404, {})

        shop.routes |= {"POST /charges": remember, "GET /charges": find}
        bench.file["operations"]["lookup"] = {"request": f"GET {path}", "query": {"key": "{key}"}}

    return serve


@pytest.mark.parametrize("lag", [0, 0.1])
def test_check_reads_a_job_back(bench, lookup, lag):
    lookup("/charges", lag)
    ran = bench.check()
    assert (ran.status, "did not reach" in ran.output) == (0, False), ran.output


def test_a_misspelt_path_is_a_set_up_fault(bench, lookup):
    lookup("/chargse")
    for ran in (bench.check(), bench.replay({}, {"do": "lookup"})):
        assert (ran.status, "Check [operations.lookup]." in ran.output) == (2, True), ran.output


def test_an_amount_in_a_reply_is_not_taken_for_a_receipt_operation(bench, gateway):
    def run(request):
        status, reply = gateway.run(request)
        return status, reply | {"ceiling": request.json["ceiling"]}

    gateway.routes["POST /jobs"] = run
    bench.act["read"]["amount"] = "$response.body#/ceiling"
    ran = bench.replay({}, {"do": "receipt"})
    assert (ran.status, "needs [operations.receipt]" in ran.output) == (2, True), ran.output


def test_the_place_of_the_acts_evidence_is_not_read_in_another_reply(bench, gateway):
    del bench.act["read"]
    gateway.routes["GET /jobs"] = lambda _: (200, {"id": "a-name-of-its-own"})
    bench.file["operations"]["get"] = {"request": "GET /jobs?key={key}"}
    bench.replay({"fault": "reply-lost"}, {"do": "get"}).assert_passed()
