"""Curl commands as browsers, API docs and people write them."""

from decimal import Decimal

import pytest

from chargeproof.errors import SetupError
from chargeproof.learn import curl
from chargeproof.learn.cast import cast_of
from chargeproof.learn.shapes import as_table
from chargeproof.learn.shell import Variables
from chargeproof.learn.target import Start

CHROME = r"""curl 'https://shop.example/api/pay?v=2' \
  -H 'accept: */*' \
  -H 'content-type: application/json;charset=UTF-8' \
  -b 'sid=abc' \
  -H 'sec-ch-ua: "Chromium";v="128"' \
  -H 'user-agent: Mozilla/5.0 (X11)' \
  --data-raw $'{"note":"Bob\'s caf\u00e9 \ud83d\ude00","total":12.50}' \
  --compressed | jq ."""
WINDOWS = (
    'curl ^"http://localhost:3000/pay^" ^\r\n  -H ^"x-key: a$b^" ^\r\n'
    r'  --data-raw ^"^{^\^"n^\^":1^}^"'
)


def read(command, **environment):
    return curl.read(1, command, Variables(environment))


@pytest.mark.parametrize(
    ("command", "table"),
    [
        (
            CHROME,
            {
                "request": "POST /api/pay",
                "headers": {"Cookie": "sid=abc"},
                "query": {"v": "2"},
                "json": {"note": "Bob's café 😀", "total": Decimal("12.50")},
            },
        ),
        (WINDOWS, {"request": "POST /pay", "headers": {"x-key": "a$b"}, "json": {"n": 1}}),
        (
            '# Make one\n$ curl x/v1/charges -u "$KEY": -d amount=5 -d "tags[]=a&tags[]=b"',
            {
                "request": "POST /v1/charges",
                "basic": ["sk_1", ""],
                "form": {"amount": "5", "tags[0]": "a", "tags[1]": "b"},
            },
        ),
        (
            "curl -sSLXPUT --url x/a --data-urlencode 'note=a&b' 2>/dev/null",
            {"request": "PUT /a", "form": {"note": "a&b"}},
        ),
        (
            "curl -G x/a -d id=7 --url-query n=1",
            {"request": "GET /a", "query": {"n": "1", "id": "7"}},
        ),
        (
            """curl x/{key} --json '{"amount": {amount}, "text": "a {name} ${X}", "no": null}'""",
            {"request": "POST /{key}", "json": {"amount": "{amount}", "text": "a {{name}} ${{X}}"}},
        ),
    ],
)
def test_a_command_reads_as_the_request_that_it_sends(command, table):
    assert as_table(read(command, KEY="sk_1").shape) == table


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("wget x", "does not start with `curl`"),
        ("curl x -F a=b", "option -F cannot be honoured"),
        ("curl x --proxy-user me:hunter22", "option --proxy-user cannot be honoured"),
        ("curl x -sT file", "option -T cannot be honoured"),
        ("curl x -H", "has no value"),
        ("curl x -H 'Bearer hunter22'", "not of the form"),
        ("curl x -d 'a=1", "never closed"),
        ("curl x -d {a:1}", "not valid JSON"),
        ("curl x -H 'Content-Type: text/xml' -d '<a b=\"1\"/>'", "neither JSON nor a form"),
        ("curl x -d a=1 -d a=2", "`a` twice"),
        ("curl x -d @missing.json", "Cannot read the file missing.json"),
        ("curl x hunter22", "2 words that are no option"),
        ("curl ftp://x", "its URL is not like"),
        ("curl x:port/a", "malformed host or port"),
        (f"curl x -d {'[' * 30}{']' * 30}", "nests more than"),
    ],
)
def test_what_cannot_be_honoured_is_named_without_its_value(command, phrase):
    with pytest.raises(SetupError, match=r"^curl 1: ") as error:
        read(command)
    assert phrase in str(error.value)
    assert "hunter22" not in str(error.value)


def test_nothing_is_given_to_a_shell(tmp_path):
    made, variables = tmp_path / "made", Variables({})
    command = f'curl x -H "A: $(touch {made})" -H "B: `touch {made}`"; touch {made}'
    shape = curl.read(1, command, variables).shape
    with pytest.raises(SetupError, match="No command is run"):
        variables.require_no_blank(1, shape)
    assert not made.exists()


def test_each_command_gets_its_part():
    commands = [
        "x/orders -H 'Idempotency-Key: 1' -H 'X-Api-Key: one' -d total=1",
        "x/orders/7/pay -X POST -H 'X-Api-Key: one'",
        "x/orders/8/pay -X POST -H 'X-Api-Key: two'",
        "x/orders/7 -H 'X-Api-Key: one'",
        "x/payouts -H 'Idempotency-Key: 1' -d total=1",
        "x/orders/7/notes -d text=1",
    ]
    cast = cast_of([curl.read(n, f"curl {e}", Variables({})) for n, e in enumerate(commands, 1)])
    parts = (cast.before, cast.acts, cast.reads, cast.after)
    assert [[each.number for each in part] for part in parts] == [[1], [2, 5], [4], [6]]
    assert [each.headers for each in cast.callers] == [{"X-Api-Key": "one"}, {"X-Api-Key": "two"}]


def test_a_local_store_is_reached_through_a_link_and_a_remote_origin_is_dropped():
    env = ["A=postgresql://u:p@localhost/db", "REDIS_ADDR=127.0.0.1:7000", "B=redis://cache:6379"]
    start = Start.of("https://api.example.com", ["DEBUG=1", "serve"], env)
    assert start.table() == {
        "url": "http://127.0.0.1:{port}",
        "start": ["serve"],
        "env": {
            "PORT": "{port}",
            "A": "postgresql://u:p@{links.postgres}/db",
            "REDIS_ADDR": "{links.redis}",
            "B": "redis://cache:6379",
            "DEBUG": "1",
        },
    }
    assert start.links == {
        "postgres": {"upstream": "127.0.0.1:5432"},
        "redis": {"upstream": "127.0.0.1:7000", "protocol": "redis"},
    }


def test_a_cookie_jar_must_be_filled_by_one_of_the_commands():
    texts = ("curl -c jar localhost/login -d a=1", "curl -b jar localhost/pay -d a=1")
    curls = [curl.read(n, text, Variables({})) for n, text in enumerate(texts, 1)]
    curl.require_jars(curls)
    with pytest.raises(SetupError, match="curl 2: nothing fills its cookie file"):
        curl.require_jars(curls[1:])
