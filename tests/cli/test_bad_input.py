"""Each mistake ends in exit 2, with the thing and its fix."""

from pathlib import Path

import pytest

from chargeproof.ports import free_port


def refused(ran, *phrases):
    assert ran.status == 2, ran.output
    for phrase in phrases:
        assert phrase in ran.output


@pytest.mark.parametrize(
    ("typed", "meant", "phrases"),
    [
        ("provider-timout", "provider-timeout", ["line 7", "Did you mean `provider-timeout`?"]),
        ('"idempotant"', '"idempotent"', ["line 1", "Did you mean `idempotent`?"]),
        ('"idempotent"\npreset = "strip"', '"idempotent"', ["line 2", "Did you mean `stripe`?"]),
        ("{amont}", "{amount}", ["{amont} is not a placeholder", "Did you mean `amount`?"]),
        ("${NO_SUCH_TOKEN}", "first-tenant", ["NO_SUCH_TOKEN is not set", "export NO_SUCH"]),
        ("${TOKEN:-dev}", "first-tenant", ["cannot have a default", "Write ${TOKEN}"]),
        ("10", '"10s"', ["line 7", "Give it a unit"]),
        ('"/charges"', '"POST /charges"', ["not a method and a path"]),
        ("$response.id", "$response.body#/id", ["not a runtime expression"]),
        ("evidense", "evidence", ["Did you mean `evidence`?"]),
        ("\u201c10s\u201d", '"10s"', ["line 7", "curly quotes"]),
        ('"$request.bdy#/id"', '"{id}"', ["witness.effect", "not a runtime expression"]),
        ("{witness}", "http://127.0.0.1", ["target.url", "{witness} is not a placeholder here"]),
        ("", "http://", ["not an HTTP URL", "Write it like"]),
        ("http://me:hunter22@", "http://", ["holds credentials", "`headers`"]),
        ('"fixed"', '"{key}"', ["sends no {key}"]),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_is_sent(bench, shop, typed, meant, phrases):
    bench.write()
    file = Path("chargeproof.toml")
    file.write_text(file.read_text().replace(meant, typed, 1))
    ran = bench.command("check")
    refused(ran, *phrases)
    assert "hunter22" not in ran.output
    assert shop.seen == []


@pytest.mark.parametrize(
    "table",
    [
        {"probe": {"request": "GET /all/{key}", "read": {"id": "$response.body#/id"}}},
        {"setup": {"login": {"request": "POST /login/{key}"}}},
    ],
)
def test_a_placeholder_that_has_no_value_yet_is_named(bench, shop, table):
    bench.file |= table
    refused(bench.check(), "{key} is not a placeholder here")


def test_a_missing_file_points_to_init(bench):
    refused(bench.command("run"), "no target file chargeproof.toml", "chargeproof learn")
    assert list(Path().iterdir()) == []


def test_a_read_that_finds_nothing_shows_the_reply(bench, shop):
    bench.act["read"]["evidence"] = "$response.body#/charge_id"
    refused(bench.check(), "read.evidence", "nothing at $response.body#/charge_id", '"reference"')


def test_a_witness_read_that_finds_nothing_shows_the_request(bench, shop):
    bench.file["witness"]["effect"]["read"]["amount"] = "$request.body#/total"
    refused(bench.check(), "witness.effect.read.amount", "POST /effects", '"amount": 1200')


def test_a_target_that_will_not_start_has_its_log_shown(bench):
    bench.start_the_shop(start=["sh", "-c", "echo no module named flask; exit 7"])
    ran = bench.sweep()
    refused(ran, "exited with 7", "  | no module named flask")
    assert not ran.folder.exists()


def test_a_program_that_does_not_exist_is_named(bench):
    bench.start_the_shop(start=["no-such-program", "app.py"])
    refused(bench.check(), "Cannot run `no-such-program app.py`", "PATH")


def test_a_target_that_never_gets_ready_is_given_up(bench):
    bench.start_the_shop(start=["sleep", "600"], **{"start-within": "100ms"})
    refused(bench.check(), "is not ready: it accepts no connection", "`start-within`")


def test_a_second_copy_is_not_started_on_top_of_a_running_one(bench, shop):
    bench.start_the_shop()
    refused(bench.check(), "Something already answers", "leave `start` out")


def test_a_witness_that_is_never_called_says_where_to_point_the_target(bench, shop):
    address, shop.provider = shop.provider, ""
    refused(bench.check(), "The witness was never called", f"provider URL at {address}")


def test_a_witness_port_in_use_is_named(bench, shop):
    bench.file["witness"]["listen"] = shop.url.removeprefix("http://")
    refused(bench.check(), "The witness cannot listen", "[witness] listen")


def test_a_link_with_nothing_behind_it_is_named(bench, shop):
    bench.file["links"] = {"redis": {"upstream": f"127.0.0.1:{free_port()}"}}
    refused(bench.check(), "Nothing listens at", "[links.redis]")


def test_the_stub_for_an_unmatched_witness_request_works_when_pasted(bench, shop):
    effect = shop.effect
    shop.effect = lambda charge: (shop.ask_provider("/oauth/token?v=2", {}), effect(charge))[1]
    ran = bench.check()
    refused(ran, '"POST /oauth/token", which matches no route')
    with Path("chargeproof.toml").open("a") as file:
        file.write(ran.output.partition("add:")[2])
    assert bench.command("check").status == 0


def test_a_wrong_token_for_the_second_caller_is_no_finding(bench, shop):
    bench.file["callers"].append({"headers": {"Authorization": "Bearer expired"}})
    shop.tenant_of = lambda request: "first" in request.headers["authorization"]
    refused(bench.sweep(), "got 401", "credentials of the stranger")


def test_unreadable_money_names_the_format(bench, shop):
    shop.routes["POST /charges"] = lambda r: (201, shop.charge(r)[1] | {"amount": "12.50"})
    refused(bench.check(), 'the amount "12.50"', "has a fraction", "`format` in [money]")


def test_a_first_call_that_reads_as_in_progress_is_told_of_accepted(bench, shop):
    bench.act["outcomes"] = [{"is": "in-progress", "status": 201}]
    refused(bench.check(), "map it to `accepted` in [operations.act]")


def test_a_state_with_no_meaning_names_the_table(bench, shop):
    shop.routes["POST /charges"] = lambda r: (201, shop.charge(r)[1] | {"status": "Authorised"})
    bench.act["read"]["state"] = "$response.body#/status"
    bench.act["states"] = {"committed": ["paid"]}
    refused(bench.check(), 'the state "Authorised"', "`states` in [operations.act]")
    bench.act["states"] = {"committed": ["authorised"]}
    assert bench.check().status == 0


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--faults", "crsh"], "Did you mean `crash`?"),
        (["--phases", "swep"], "Did you mean `sweep`?"),
        (["--shard", "3/2"], "write I/N"),
        (["--max-time", "0"], "--max-time"),
        (["--allow-host", "[::"], "names no host"),
    ],
)
def test_a_bad_option_is_named(bench, shop, words, phrase):
    bench.write()
    refused(bench.command("run", *words), phrase)


@pytest.mark.parametrize(
    ("step", "phrase"),
    [
        ({"fault": "reply-lots"}, "Did you mean `reply-lost`?"),
        ({"falt": "crash"}, "Did you mean `fault`?"),
        ({"park": "during"}, "steps[1].park"),
        ({"fault": "crash"}, "needs the fault crash"),
    ],
)
def test_a_mistake_in_a_scenario_is_named(bench, shop, step, phrase):
    refused(bench.replay(step), phrase)


def test_a_file_as_windows_saves_it_works_from_a_path_with_spaces_and_accents(bench):
    bench.start_the_shop(url=" http://127.0.0.1:{port}/ ")
    bench.act["request"] = " post  /charges "
    bench.write()
    text = Path("chargeproof.toml").read_text().replace('"idempotent"', '" Idempotent "')
    text = text.replace("[target", "[Target").replace("provider-timeout", "Provider_Timeout")
    file = Path("Mes données", "api été.toml")
    file.parent.mkdir()
    file.write_text(text.replace("{key}", "{ Key }"), encoding="utf-8-sig", newline="\r\n")
    ran = bench.command("check", str(file))
    assert ran.status == 0, ran.output
    assert "caller   → POST /charges" in ran.output
