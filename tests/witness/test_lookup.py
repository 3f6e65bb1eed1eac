"""A lookup by key lists what a real provider would: the commits that were made under that key."""

import json
from dataclasses import replace
from urllib.parse import urlencode
from uuid import NAMESPACE_URL, uuid5

import pytest

from support.shop import OPENER


@pytest.fixture
def asking(bench, shop):
    """A correct shop, which gives the provider a reference of its own and asks by it in doubt."""
    bench.target["watch"] = "0s"
    bench.file["callers"].append({"headers": {"Authorization": "Bearer second-tenant"}})
    bench.file["witness"]["lookup"] = {
        "request": "GET /effects",
        "read": {"key": "$request.query.ours"},
        "reply": {"data": "{items}"},
    }
    tried = {}

    def charge(request):
        ours = uuid5(NAMESPACE_URL, shop.tenant_of(request) + shop.key_of(request)).hex
        if not (made := tried.get(ours)) and ours in tried:
            with OPENER.open(f"{shop.provider}/effects?{urlencode({'ours': ours})}") as reply:
                made = json.load(reply)["data"]
        tried[ours] = made
        try:
            made = made or [shop.ask_provider("/effects", {**request.json, "ours": ours})]
            tried[ours] = made
        except OSError:
            return 502, {}
        return 201, {**request.json, "id": made[0]["id"]}

    shop.routes["POST /charges"] = charge


def listings(ran):
    """What each lookup of the replayed plan showed."""
    plan = ran.events("began")[-1]["plan"]
    visits = [
        e["visit"] for e in ran.events("arrived") if e["plan"] == plan and e.get("kind") == "lookup"
    ]
    answers = [e for e in ran.events("answered") if e["plan"] == plan and e["visit"] in visits]
    return [answer.get("shown", []) for answer in answers]


def test_another_tenants_identical_commit_is_not_listed(bench, asking):
    bench.file["witness"]["effect"]["read"]["key"] = "$request.body#/ours"
    ran = bench.replay({"fault": "provider-error", "variant": "429"}, {"by": "stranger"}, {})
    assert ran.status == 0, ran.output
    assert listings(ran)[0] == []


def test_a_commit_is_found_by_a_key_that_only_the_lookup_reads(bench, asking):
    ran = bench.replay({"fault": "provider-reply-lost"}, {})
    assert ran.status == 0, ran.output
    assert listings(ran)[0] == [ran.events("committed")[-1]["effect"]]


def test_a_list_is_asked_by_the_targets_own_reference_though_the_file_does_not_say(bench, asking):
    del bench.file["witness"]["lookup"]["read"]
    bench.replay({"fault": "provider-error", "variant": "429"}, {}).assert_passed()


def test_check_shows_a_lookup_that_only_doubt_leads_to(bench, asking):
    ran = bench.check()
    shown = ran.output.partition("When the provider's reply is lost:\n")[2].splitlines()
    assert shown[0].startswith("provider ← GET /effects?ours=")
    assert shown[2].startswith('provider → 200  {"data":[{"id":')
    assert shown[3].startswith("caller   ← 201")
    assert (ran.status, "did not reach" in ran.output) == (0, False)


def test_a_lookup_tells_only_the_lies_that_the_file_names(bench, asking):
    bench.file["witness"]["lookup"]["may-lie"] = ["Empty"]
    lost = {"fault": "provider-reply-lost"}
    ran = bench.replay(lost, {"fault": "provider-lookup", "variant": "mismatched"})
    assert ran.status == 2 and "names `mismatched`" in ran.output
    ran = bench.replay(lost, {"fault": "provider-lookup", "variant": "empty"})
    assert ran.broken == ["double-effect"]


def test_a_lookup_does_not_tell_the_lies_of_another(bench, asking):
    bench.file["witness"]["other"] = {"kind": "lookup", "request": "GET /other", "may-lie": True}
    lie = {"fault": "provider-lookup", "variant": "empty"}
    assert bench.replay({"fault": "provider-reply-lost"}, lie).broken == []


def test_another_job_has_none_of_the_names_that_it_was_asked_for_by(bench, shop, asking):
    item = {"id": "{id}", "ours": "$request.body#/ours", "asked": "{key}", "ref": "{ref}"}
    bench.file["witness"]["lookup"] |= {"may-lie": True, "item": item}
    lie = {"fault": "provider-lookup", "variant": "mismatched"}
    ran = bench.replay({"fault": "provider-reply-lost"}, lie)
    [told, *_] = [e for e in ran.events("answered") if e.get("answer") == "lied"]
    [sent, *_] = [e for e in ran.events("arrived") if e["plan"] == told["plan"]]
    [shown] = json.loads(told["response"]["body"])["data"]
    assert len(shown["ours"]) == len(shown["asked"]) == 32
    assert {*shown.values()}.isdisjoint(json.loads(sent["request"]["body"]).values())


def test_a_reply_that_could_be_any_jobs_is_never_swapped_for_another(bench, shop, asking):
    bench.file["witness"]["lookup"]["may-lie"] = True
    lie = {"fault": "provider-lookup", "variant": "mismatched"}
    ran = bench.replay({"fault": "provider-reply-lost"}, lie)
    assert ran.broken == []
    assert listings(ran)[0] == [ran.events("committed")[-1]["effect"]]


@pytest.mark.parametrize("is_scoped", [True, False])
def test_a_name_that_two_tenants_share_finds_the_work_of_both(bench, shop, asking, is_scoped):
    tried, charge = set(), shop.charge

    def adopting(request):
        tenant = shop.tenant_of(request)
        ours = uuid5(NAMESPACE_URL, tenant * is_scoped + shop.key_of(request)).hex
        if (tenant, ours) in tried:
            with OPENER.open(f"{shop.provider}/effects?ours={ours}") as reply:
                if found := json.load(reply)["data"]:
                    return 201, {**request.json, "id": found[0]["id"]}
        tried.add((tenant, ours))
        body = json.dumps({**request.json, "ours": ours}).encode()
        return charge(replace(request, body=body))

    shop.routes["POST /charges"] = adopting
    doubt = {"by": "stranger", "change": "ref", "fault": "provider-reply-lost"}
    assert bench.replay({}, doubt).status == (0 if is_scoped else 1)
