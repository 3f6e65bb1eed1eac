from base64 import b64encode, urlsafe_b64encode
from decimal import Decimal

import pytest

from chargeproof.targetfile.expression import Message, find, parse
from chargeproof.transport import bodies

RECEIPT = '{"id": "tx?>>é", "fees": [{"due": 0.1}, {"due": 0.25}]}'
ENCODED = b64encode(RECEIPT.encode()).decode()
URL_SAFE = urlsafe_b64encode(RECEIPT.encode()).decode().rstrip("=")
BODY = {
    "content": [{"text": RECEIPT}, {"text": "prose"}],
    "wrapped": bodies.to_json({"inner": ENCODED}).decode(),
    "auth0|42": "named",
    "rates": [{"id": "a | json", "rate": Decimal("0.10")}, {"id": "b", "rate": Decimal("0.3")}],
}
REPLY = Message(BODY, header={"x": ENCODED, "y": URL_SAFE, "binary": "/w==", "prose": "a.b"})


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("$response.header.X | base64", [RECEIPT]),
        ("$response.header.X | base64 | json#/id", ["tx?>>é"]),
        ("$response.header.Y|Base64|JSON#/id", ["tx?>>é"]),
        ("$response.body#/content/0/text | json#/fees/0", [{"due": Decimal("0.1")}]),
        ("$response.body#$..text | json#$.fees[*].due", [Decimal("0.1"), Decimal("0.25")]),
        ("$response.body#/wrapped | json#/inner | base64 | json#/id", ["tx?>>é"]),
        ("$response.body | json#/rates/1/id", ["b"]),
    ],
)
def test_a_value_is_decoded_and_read_further(expression, expected):
    assert URL_SAFE != ENCODED.rstrip("=") != ENCODED
    assert find([expression], REPLY) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("$response.header.Location | regex#/jobs/([^/?]+)", ["j-7"]),
        ("$response.header.Location|Regex# j-\\d{1} ", ["j-7"]),
        ("$response.body | regex#<id>(\\w+)</id>", ["tx_1"]),
        ("$response.body | regex#^(?:LOST (\\d)|SENT (\\d) | 'x)", ["5"]),
        ("$response.header.X | base64 | json#/id | regex#^[a-z]+", ["tx"]),
        ("$statusCode | regex#^2", ["2"]),
        ("$response.body | regex#absent", []),
        ("$response.header.X | base64 | json#/fees | regex#due", []),
    ],
)
def test_a_pattern_picks_a_value_out_of_text(expression, expected):
    headers = {"location": "/v1/jobs/j-7?full", "x": ENCODED}
    reply = Message(text="<id>tx_1</id>\nSENT 5 today", header=headers, status=202)
    assert find([expression], reply) == expected


def test_a_whole_body_can_be_decoded():
    assert find(["$request.body | base64 | json#/id"], Message(text=f"{ENCODED}\n")) == ["tx?>>é"]


@pytest.mark.parametrize(
    "expression",
    [
        "$response.header.Absent | base64",
        "$response.header.Prose | base64",
        "$response.header.Binary | base64",
        "$response.header.X | json",
        "$response.header.X | base64 | json#/absent",
        "$response.body#/rates | base64",
    ],
)
def test_what_cannot_be_decoded_finds_nothing(expression):
    assert find([expression], REPLY) == []


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("| base46", "`base46` is not a decoder. Did you mean `base64`?"),
        ("| json/id", "as in `| base64 | json#/id`"),
        ("| base64 |", "no decoder follows"),
        ("| base64#/id", "Write `| base64 | json#/id`"),
        ("| json#id", "must start with `/`: `#/id`"),
        ("| json#$[", "is not a JSONPath"),
        ("| regexp#a", "Did you mean `regex`?"),
        ("| regex", "needs a pattern"),
        ("| regex#(a", "the pattern is wrong: missing )"),
    ],
)
@pytest.mark.parametrize("source", ["$response.header.X", "$response.body#/a"])
def test_a_wrong_decoder_is_named_with_its_fix(source, ending, message):
    with pytest.raises(ValueError) as error:
        parse(f"{source} {ending}")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("fragment", "expected"),
    [
        ("/auth0|42", ["named"]),
        ("$.rates[?@.id == 'a | json' || @.id == 'c'].rate", [Decimal("0.1")]),
        ("$.rates[1].id | $.content[1].text", ["b", "prose"]),
    ],
)
def test_other_bars_are_no_decoders(fragment, expected):
    assert find([f"$response.body#{fragment}"], REPLY) == expected


@pytest.mark.parametrize(
    "test", ["== 0.3", "!= 0.1", "> 0.1", ">= 3e-1", "in [0.3, 1]", "<= 0.3 && 0.1 < @.rate"]
)
def test_a_filter_compares_fractions_as_they_are_written(test):
    assert find([f"$response.body#$.rates[?@.rate {test}].id"], REPLY) == ["b"]
