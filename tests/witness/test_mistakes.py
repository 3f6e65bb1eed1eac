"""A mistake in the witness's tables gets exit 2, with its line and its fix."""

from pathlib import Path

import pytest

FILE = """contract = "idempotent"
target.url = "http://127.0.0.1:9"
operations.act = { request = "POST /", json = { key = "{key}", ref = "{ref}" } }

[witness]
#witness

[witness.effect]
request = "POST /jobs"
#effect

[witness.reversal]
request = "POST /reversals"
kind = "refund"
#reversal

[[witness.callback]]
request = "POST /first"
json = {}

[[witness.callback]]
request = "POST /second"
#callback
"""
STRIPE = {"#witness": 'use = "stripe"'}


@pytest.mark.parametrize(
    ("place", "mistake", "fix", "others"),
    [
        ("#effect", 'statuses = { suceeded = "ok" }', "'succeeded'", {}),
        ("#effect", 'completes = "soon"', "'later' or 'either'", {}),
        ("#effect", 'refusals.too-many.reply = "no"', "'too-much'", {}),
        ("#effect", 'reply.ok = { "$status" = { faild = 1 } }', "Did you mean `failed`?", {}),
        ("#effect", 'reply.note = { "$first" = "{ref}" }', '{ "$first" = [', {}),
        ("#effect", 'reply.note = { "$if" = "{ref}", than = 1 }', "then = ", {}),
        ("#effect", 'reply.all = { "$each" = "refunds" }', "Did you mean `refund`?", {}),
        ("#effect", 'reply.at = { "$time" = "{id}" }', "{created}", {}),
        ("#effect", 'templates.all = { "$each" = "refund" }', "Move it to the `reply`", {}),
        ("#effect", 'templates.bill = { cost = "{cost}" }', "not a placeholder here", {}),
        ('kind = "refund"', 'kind = "reverse"', "'refund'", {}),
        ("#reversal", 'of = "efect"', "Did you mean `effect`?", {}),
        ("#reversal", 'like = "efect"', "Did you mean `effect`?", {}),
        ("#reversal", 'if-unknown = "bar"', "'404' or 'bars'", {}),
        ("#callback", 'on = ["succeeded", "refund"]', "'refunded'", {}),
        ("#callback", 'of = "reversals"', "Did you mean `reversal`?", {}),
        ("#callback", 'sign = { scheme = "hmac", secret = "s" }', "'hmac-sha256'", {}),
        ("#callback", 'sign = { scheme = "strip", secret = "s" }', "'stripe'", STRIPE),
        ("#callback", 'types = "charge.refund"', "Did you mean `charge.refunded`?", STRIPE),
        ("#witness", 'completes = "soon"\nuse = "stripe"', "'either'", {}),
    ],
)
def test_a_wrong_name_is_refused_at_its_line(bench, place, mistake, fix, others):
    line = FILE.splitlines().index(place) + 1
    ran = checked(bench, {place: mistake, **others})
    assert (ran.status, ran.output.count("chargeproof.toml, line")) == (2, 1), ran.output
    assert f"line {line}: " in ran.output and fix in " ".join(ran.output.split()), ran.output


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"#witness": 'completes = "later"'}, 'statuses = { pending = "queued" }'),
        ({"#reversal": 'completes = "later"'}, 'statuses = { pending = "queued" }'),
        ({"#effect": "locks-key = true"}, "deduplicates = true"),
        ({"#effect": "receipt = true"}, 'kind = "capture", "void" or "refund"'),
        ({"#reversal": "receipt = true"}, "`receipt` needs a word for pending"),
        ({"#effect": "unique-reference = true"}, "read.reference"),
        ({**STRIPE, "#effect": "ignores-content = true"}, "Keep one"),
        ({"#callback": 'sign = { scheme = "adyen", secret = "00", header = "X" }'}, "in the body"),
        ({"#effect": 'if-unknown = "bars"'}, 'kind = "void", "refund" or "lookup"'),
        ({"#effect": 'templates = { a = "{b}", b = "{a}" }'}, "Break the circle"),
        ({"#effect": 'events.done.on = "succeeded"'}, "event = {"),
        ({"#effect": 'like = "reversal"', "#reversal": 'like = "effect"'}, "Take one `like` out"),
        ({**STRIPE, "#callback": 'on = "voided"\nof = "refund"'}, "no event fits"),
        ({**STRIPE, "#callback": 'types = "refund.failed"\njson = {}'}, "Keep one"),
    ],
)
def test_settings_that_could_do_nothing_together_are_refused(bench, changes, fix):
    ran = checked(bench, changes)
    assert ran.status == 2 and "chargeproof.toml, line" in ran.output
    assert fix in " ".join(ran.output.split()), ran.output


def checked(bench, changes):
    text = "\n".join(changes.get(line, line) for line in FILE.splitlines())
    Path("chargeproof.toml").write_text(text)
    return bench.command("check")
