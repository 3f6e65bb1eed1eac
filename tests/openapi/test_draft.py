import tomllib

import jsonschema
import pytest

from chargeproof.errors import SetupError
from chargeproof.openapi.draft import draft
from chargeproof.targetfile.schema import TargetFile
from chargeproof.targetfile.template import fill, names

TEXT = {"type": "string"}
KEY = {"in": "header", "name": "Idempotency-Key", "schema": TEXT}


def table(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def post(body, reply=None, media_type="application/json", **fields):
    success = {"content": {"application/json": {"schema": reply or table(id=TEXT)}}}
    request = {"content": {media_type: {"schema": body}}}
    return {"post": {"requestBody": request, "responses": {"201": success}, **fields}}


def drafted(document, operation=None):
    """The draft's settings, which must fit the target file's grammar."""
    settings = tomllib.loads(draft(document, "api.json", operation).text)
    act = {**settings["operations"]["act"], "kind": "act"}
    TargetFile.model_validate({**settings, "operations": {"act": act}})
    return settings


@pytest.fixture
def shop(document):
    charge = table("amount", amount={"type": "integer"}, description=TEXT)
    return document(
        {
            "/charges/search": post(table(amount={"type": "integer"})),
            "/broken": post({"$ref": "#/gone"}, parameters=[KEY]),
            "/notes": post(table(text=TEXT), operationId="addNote"),
            "/charges": post(charge, table(id=TEXT, amount={"type": "integer"}), parameters=[KEY]),
            "/health": {"get": {}},
        },
        servers=[{"url": "https://api.example.com:8443/v3/"}],
        security=[{"token": []}],
        components={"securitySchemes": {"token": {"type": "http", "scheme": "Bearer"}}},
    )


def test_the_best_operation_is_drafted_against_loopback(shop):
    assert drafted(shop) == {
        "contract": "idempotent",
        "openapi": "api.json",
        "target": {"url": "http://127.0.0.1:8000/v3"},
        "callers": [{"headers": {"Authorization": "Bearer ${API_TOKEN}"}}],
        "money": {"format": "minor"},
        "operations": {
            "act": {
                "request": "POST /charges",
                "headers": {"Idempotency-Key": "{key}"},
                "json": {"amount": "{amount}", "description": "{ref}"},
                "read": {"id": "$response.body#/id", "amount": "$response.body#/amount"},
            }
        },
    }
    ranked = [one.label for one in draft(shop, "api.json", None).ranked]
    assert ranked == ["POST /charges", "POST /broken", "POST /notes", "POST /charges/search"]


@pytest.mark.parametrize("name", ["addNote", " addnote", "post /notes", "POST /v3/notes"])
def test_an_operation_is_chosen_by_id_or_by_path(shop, name):
    assert drafted(shop, name)["operations"]["act"]["json"] == {"text": "{ref}"}


@pytest.mark.parametrize(
    ("name", "reason"), [("adNote", "Try `addNote`"), ("POST /broken", "points at nothing")]
)
def test_an_unknown_or_broken_operation_is_refused(shop, name, reason):
    with pytest.raises(SetupError, match=reason):
        draft(shop, "api.json", name)


def test_a_document_with_no_effects_is_refused(document):
    with pytest.raises(SetupError, match="no effect to test"):
        draft(document({"/health": {"get": {}}}), "api.json", None)


@pytest.mark.parametrize(
    ("amount", "expected"),
    [
        ({"type": "integer", "description": "In micro-dollars."}, "micro"),
        ({"type": "number"}, "float"),
        ({"type": "string", "example": "10.50"}, "decimal-string"),
        ({"type": "string", "pattern": "^[0-9]+$"}, "minor-string"),
    ],
)
def test_the_money_format_follows_the_amounts_schema(document, amount, expected):
    assert drafted(document({"/pay": post(table(total=amount))}))["money"] == {"format": expected}


def test_nested_and_required_fields_are_filled_so_that_the_body_is_valid(document):
    money = table("value", "currency", value=TEXT, currency={"enum": ["EUR", "GBP"]})
    card = table(
        "kind", "cvc", kind={"const": "card"}, cvc={"type": "string", "pattern": r"^\d{3}$"}
    )
    body = {
        "allOf": [
            table("requestId", "source", requestId=TEXT, source={"oneOf": [card, table("iban")]}),
            table(
                *("lines", "due", "tries"),
                price=money,
                reference={"type": "string", "maxLength": 4},
                memo=TEXT,
                lines={
                    "type": "array",
                    "minItems": 2,
                    "items": table("sku", sku={"example": "A1"}),
                },
                due={"type": "string", "format": "date"},
                tries={"type": "integer", "exclusiveMinimum": 4, "multipleOf": 3},
            ),
        ]
    }
    reply = table(transfer=table(transferId=TEXT, price=money), requestId=TEXT)
    settings = drafted(document({"/transfers": post(body, reply)}))
    act = settings["operations"]["act"]
    jsonschema.validate(act["json"], body)
    assert (act["json"]["requestId"], act["json"]["memo"]) == ("{key}", "{ref}")
    assert act["json"]["price"] == {"value": "{amount}", "currency": "EUR"}
    assert settings["money"] == {"format": "decimal-string", "currency": "eur"}
    assert act["read"] == {
        "id": "$response.body#/transfer/transferId",
        "amount": "$response.body#/transfer/price/value",
    }


def test_a_swagger_form_is_drafted_with_basic_auth(document):
    parameters = [
        {"in": "path", "name": "shop", "type": "string", "x-example": "a/b"},
        {"in": "query", "name": "dedupe_key", "type": "string"},
        {"in": "formData", "name": "amount_cents", "type": "integer"},
        {"in": "formData", "name": "mode", "type": "string", "required": True, "default": "now"},
    ]
    responses = {"200": {"schema": table(id=TEXT)}}
    swagger = document(
        {"/shops/{shop}/pay": {"post": {"parameters": parameters, "responses": responses}}},
        swagger="2.0",
        host="localhost:5000",
        basePath="/api",
        security=[{"login": []}],
        securityDefinitions={"login": {"type": "basic"}},
    )
    settings = drafted(swagger)
    assert settings["target"] == {"url": "http://localhost:5000/api"}
    assert settings["operations"]["act"] == {
        "request": "POST /shops/a%2Fb/pay",
        "query": {"dedupe_key": "{key}"},
        "form": {"amount_cents": "{amount}", "mode": "now"},
        "basic": ["${API_USER}", "${API_PASSWORD}"],
        "read": {"id": "$response.body#/id"},
    }


def test_a_token_comes_from_loopback_and_never_from_the_vendor(document):
    flow = {"clientCredentials": {"tokenUrl": "https://login.example.com/oauth/token"}}
    schemes = {
        "oauth": {"type": "oauth2", "flows": flow},
        "app": {"type": "apiKey", "in": "query", "name": "app"},
    }
    secured = document(
        {"/pay": post(table(), security=[{"oauth": ["pay"], "app": []}])},
        servers=[{"url": "https://api.example.com/v1"}],
        components={"securitySchemes": schemes},
    )
    settings = drafted(secured)
    token = settings["setup"]["token"]
    assert token["request"] == "POST http://127.0.0.1:8000/oauth/token"
    assert token["form"] == {"grant_type": "client_credentials", "scope": "pay"}
    assert settings["callers"][0]["headers"] == {"Authorization": "Bearer {token}"}
    assert list(names(settings["callers"][0]["query"])) == ["$API_KEY"]
    assert "example.com" not in str(settings)


def test_the_documents_text_stays_text(document):
    name, example = 'x"\n[target]\nstart = ["sh"]\x7f', '${HOME} {key} {{ref}} """\n\x00'
    body = table(name, **{name: {"type": "string", "example": example}})
    settings = drafted(document({"/pay\n[probe]": post(body)}))
    assert settings["target"] == {"url": "http://127.0.0.1:8000"}
    assert settings["operations"]["act"]["request"] == "POST /pay%0A%5Bprobe%5D"
    assert fill(settings["operations"]["act"]["json"], {}) == {name: example}


def test_a_schema_that_requires_itself_does_not_hang(document):
    loop = {"$ref": "#/components/schemas/Loop"}
    schemas = {"Loop": table(*"abcdefghij", **dict.fromkeys("abcdefghij", loop))}
    looping = document({"/pay": post(loop)}, components={"schemas": schemas})
    assert set(drafted(looping)["operations"]["act"]["json"]) == set("abcdefghij")
