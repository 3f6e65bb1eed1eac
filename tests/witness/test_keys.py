"""What a provider does with a repeated idempotency key, under each of its settings."""

import httpx
import pytest

from chargeproof.model.plan import Aim

KEY = "a-key-of-the-targets"
ROUTE = """
[witness.effect]
request = "POST /charges"
read = { amount = "$request.body#/amount", account = "$request.header.On-Behalf-Of" }
reply = { id = "{id}", status = "{status}" }
statuses = { pending = "pending" }
replay-headers = { Replayed = "yes" }
"""
LOOKUP = '[witness.lookup]\nrequest = "GET /charges/{charge}"\nreply = { status = "{status}" }'


@pytest.fixture
def provider(witness):
    def opened(*settings, aims=(), **options):
        lines = "".join(f"{each} = true\n" for each in settings)
        rig = witness(ROUTE + lines + LOOKUP)
        intent = rig.intent(*aims, **options)

        def charge(key=KEY, **body):
            return rig.post("/charges", key, **{"ref": intent.ref, "amount": 500} | body)

        return charge, intent, rig

    return opened


def test_a_key_means_nothing_unless_the_route_deduplicates(provider):
    charge, intent, _ = provider()
    assert [charge().json()["id"], charge().json()["id"]] == intent.commits


def test_a_repeat_gets_the_first_object_and_only_a_repeat_does(provider):
    charge, intent, _ = provider("deduplicates")
    first, again = charge(), charge(note="not compared")
    assert (again.json(), again.headers["Replayed"]) == (first.json(), "yes")
    assert "Replayed" not in first.headers
    assert charge(amount=501).status_code == 400
    assert [charge(key).status_code for key in ("other-key", None, None)] == [200] * 3
    assert len(intent.commits) == 4


def test_a_lost_reply_is_given_to_the_repeat(provider):
    charge, intent, _ = provider("deduplicates", aims=["provider-reply-lost"])
    with pytest.raises(httpx.TransportError):
        charge()
    assert [charge().json()["id"]] == intent.commits


@pytest.mark.parametrize(
    ("settings", "status"), [((), "succeeded"), (["stores-errors"], "pending")]
)
def test_a_replay_shows_the_object_now_unless_replies_are_stored(provider, settings, status):
    charge, intent, rig = provider("deduplicates", *settings, completes="later")
    assert rig.get(f"/charges/{charge().json()['id']}").json() == {"status": "pending"}
    assert len(intent.quiet().commits) == 1
    assert charge().json()["status"] == status


@pytest.mark.parametrize(
    ("settings", "error", "repeat", "commits"),
    [
        ((), "500", 200, 1),
        ((), "500-committed", 200, 1),
        (["stores-errors"], "500", 500, 0),
        (["stores-errors"], "500-committed", 500, 1),
        (["stores-errors"], "504-committed", 200, 1),
        (["stores-errors"], "429", 200, 1),
    ],
)
def test_only_a_stored_5xx_is_replayed(provider, settings, error, repeat, commits):
    charge, intent, _ = provider("deduplicates", *settings, aims=[f"provider-error {error}"])
    assert [charge().status_code, charge().status_code] == [int(error[:3]), repeat]
    assert len(intent.commits) == commits
    assert [answer.stored for answer in intent.answers] == [repeat == 500] * 2


def test_an_error_is_not_stored_with_no_key_or_over_a_result(provider):
    charge, intent, _ = provider("deduplicates", "stores-errors")
    for key, before in ((None, 0), (KEY, 1)):
        assert [charge(key).status_code for _ in range(before)] == [200] * before
        intent.arm("provider-error 500")
        assert [charge(key).status_code, charge(key).status_code] == [500, 200]
    assert not any(answer.stored for answer in intent.answers)


def test_a_decline_binds_its_key_and_cannot_undo_a_result(provider):
    charge, intent, rig = provider("deduplicates", aims=["provider-decline"])
    assert charge().status_code == 402
    rig.do(intent.watched.armed.disarm)
    assert [charge().status_code, charge("other-key").status_code] == [402, 200]
    intent.arm("provider-decline")
    assert (charge("other-key").status_code, intent.fired) == (200, ["provider-decline"])


@pytest.mark.parametrize(("settings", "status"), [((), 200), (["locks-key"], 409)])
def test_a_key_in_use_is_refused_or_shared_and_never_run_twice(
    provider, meanwhile, settings, status
):
    charge, intent, _ = provider("deduplicates", *settings, aims=[Aim(park="before-commit")])
    first = meanwhile(charge)
    intent.parked()
    assert charge().status_code == status
    intent.release()
    assert [first.result().json()["id"]] == [charge().json()["id"]] == intent.commits


def test_every_parameter_is_compared_but_not_their_order(provider):
    charge, intent, rig = provider("deduplicates", "compares-content")
    first = charge(meta={"a": 1, "b": 2})
    assert charge(meta={"b": 2, "a": 1}).json() == first.json()
    assert charge(meta={"a": 1, "b": 3}).status_code == 400
    same = {"ref": intent.ref, "amount": 500, "meta": {"a": 1, "b": 2}}
    assert rig.post("/charges?live=1", KEY, **same).status_code == 400
    assert [answer.refusal for answer in intent.answers[2:]] == ["other-content"] * 2


@pytest.mark.parametrize(("settings", "commits"), [((), 1), (["keys-per-account"], 3)])
def test_keys_are_kept_by_account_only_if_the_route_says_so(provider, settings, commits):
    charge, intent, _ = provider("deduplicates", *settings)
    one = {"Authorization": "Bearer one"}
    for headers in [one, {"Authorization": "Bearer two"}, one | {"On-Behalf-Of": "shop"}] * 2:
        assert charge(headers=headers).status_code == 200
    assert len(intent.commits) == commits


def test_a_fault_hits_a_call_whose_key_is_in_use(provider, meanwhile):
    aims = [Aim(park="before-commit"), "provider-error 500-committed"]
    charge, intent, _ = provider("deduplicates", "locks-key", aims=aims)
    first = meanwhile(charge)
    intent.parked()
    assert (charge().status_code, intent.commits) == (500, [])
    intent.release()
    assert [first.result().json()["id"]] == intent.commits


def test_a_replay_may_have_a_status_of_its_own(witness):
    rig = witness(ROUTE + "deduplicates = true\nstatus = 201\nreplay-status = 200\n")
    ref = rig.intent().ref
    statuses = [rig.post("/charges", KEY, ref=ref, amount=500).status_code for _ in range(2)]
    assert statuses == [201, 200]


def test_a_route_that_is_like_another_keeps_the_kind_that_its_name_gives(witness):
    rig = witness(ROUTE + '[witness.refund]\nlike = "effect"\nrequest = "POST /refunds"\n')
    intent = rig.intent()
    for path in ("/charges", "/refunds"):
        assert rig.post(path, None, ref=intent.ref, amount=500).status_code == 200
    assert len(intent.commits) == 1
