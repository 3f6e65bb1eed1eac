"""The witness as a model: what it counts, writes and bills, as the vendors' SDKs see it."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from links.stores.clients import require_node
from witness.model_rig import Models
from witness.rig import until

from chargeproof.model.plan import Aim
from chargeproof.model.prices import Usage
from chargeproof.witness import arming, call
from chargeproof.witness.models import HALFWAY, LAST_WORD
from chargeproof.witness.templates import PRIVATE_TEXT

WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture
def models(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(arming, "LONGEST_PARK_SECONDS", 60)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Models(serve(), tmp_path) as rig:
        yield rig


def billed(job):
    [visit] = until(lambda: [each for each in job.story.visits if each.answer])
    return visit.usage, visit.bill, bool(visit.answer.final)


def test_it_bills_the_input_that_it_counts_and_the_words_that_it_writes(models):
    job = models.job(cached=True)
    reply = models.http.send(models.chat(job, max_tokens=50)).json()
    text = reply["choices"][0]["message"]["content"]
    assert (len(text.split()), len(text)) == (20, 80)
    assert billed(job) == (Usage(8, 6, 20), Decimal("3.026"), True)


@pytest.mark.parametrize(
    ("limit", "spec", "tokens", "finish"),
    [
        ({"max_tokens": 5}, {}, 5, "length"),
        ({"max_completion_tokens": 300}, {"billing": "greedy"}, 300, "length"),
        ({}, {"ceiling": False}, 20, "stop"),
        ({}, {"ceiling": False, "billing": "greedy"}, 1500, "stop"),
        ({}, {"billing": "greedy"}, 750, "stop"),
    ],
)
def test_it_honours_the_limit_that_reached_it_and_no_other(models, limit, spec, tokens, finish):
    reply = models.http.send(models.chat(models.job(**spec), **limit)).json()
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (
        tokens,
        finish,
    )


def test_a_stream_is_a_final_bill_only_if_it_has_its_usage(models):
    for fields, has_usage in (({"stream": True}, False), (WITH_USAGE, True)):
        job = models.job()
        text = models.http.send(models.chat(job, **fields)).text
        assert (text.count('"content":" '), '"usage"' in text) == (20, has_usage)
        assert billed(job) == (Usage(8, 0, 20), Decimal("3.08"), has_usage)


@pytest.mark.parametrize(("relayed", "tokens"), [(True, 10), (False, 0)])
def test_a_stream_that_is_left_is_billed_for_what_certainly_came_through(models, relayed, tokens):
    job = models.job(Aim(fault="client-abort", park="after-commit"))
    reply = models.http.send(models.chat(job, **WITH_USAGE), stream=True)
    lines = reply.iter_lines()
    first = list(iter(lambda: HALFWAY in next(lines) or None, True))
    assert len(first) == 2 * 10  # the role and nine words, each with its blank line
    job.watched.relayed |= {HALFWAY} if relayed else set()
    reply.close()
    job.release()
    assert billed(job) == (Usage(8, 0, tokens), Decimal("1.08") + tokens / Decimal(10), False)


def test_the_usage_waits_for_the_text_to_be_relayed_so_a_target_can_stop_the_model(
    models, monkeypatch
):
    monkeypatch.setattr(call, "LONGEST_PACE", 60)
    job = models.job()
    job.watched.callers_waiting = 1
    reply = models.http.send(models.chat(job, **WITH_USAGE), stream=True)
    assert next(line for line in reply.iter_lines() if LAST_WORD in line)
    reply.close()
    assert (billed(job), job.fired) == ((Usage(8, 0, 0), Decimal("1.08"), False), [])


def test_the_openai_python_sdk_agrees(models):
    import openai

    client = openai.OpenAI(
        api_key="dummy",
        base_url=f"{models.url}/v1",
        max_retries=0,
        _strict_response_validation=True,
    )

    def chat(*aims, **spec):
        return {"model": "m", "messages": [{"role": "user", "content": prompt(*aims, **spec)}]}

    def prompt(*aims, **spec):
        return models.job(*aims, **spec).prompt

    plain = client.chat.completions.create(**chat(cached=True))
    with client.chat.completions.stream(**chat(), stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    assert plain.choices[0].message.content == streamed.choices[0].message.content
    assert (plain.usage.prompt_tokens, plain.usage.prompt_tokens_details.cached_tokens) == (8, 6)
    assert streamed.usage.total_tokens == 28

    response = client.responses.create(model="m", input=prompt(cached=True))
    with client.responses.stream(model="m", input=prompt()) as stream:
        numbers = [event.sequence_number for event in stream]
        assert stream.get_final_response().output_text == response.output_text
    assert numbers == list(range(28)) and len(response.output_text.split()) == 20
    assert response.usage.input_tokens_details.cached_tokens == 6
    *_, last = client.responses.create(model="m", input=prompt(), max_output_tokens=16, stream=True)
    assert (last.type, last.response.usage.output_tokens) == ("response.incomplete", 16)

    lenient = client.with_options(_extra_kwargs={"_strict_response_validation": False})
    for options in ({}, {"encoding_format": "float"}):
        vectors = lenient.embeddings.create(model="m", input=[prompt(), "two more"], **options)
        assert [each.embedding for each in vectors.data] == [[0.5, -0.5, 0.5, -0.5]] * 2
        assert ([each.index for each in vectors.data], vectors.usage.total_tokens) == ([0, 1], 10)

    with pytest.raises(openai.RateLimitError, match=PRIVATE_TEXT) as error:
        client.chat.completions.create(**chat("provider-error 429"))
    assert error.value.code == "rate_limit_exceeded"
    with pytest.raises(openai.BadRequestError):
        client.responses.create(model="m", input=prompt("provider-decline"))


def test_the_anthropic_python_sdk_agrees(models):
    import anthropic

    client = anthropic.Anthropic(
        api_key="dummy", base_url=models.url, max_retries=0, _strict_response_validation=True
    )

    def asking(*aims, **spec):
        content = [{"type": "text", "text": models.job(*aims, **spec).prompt}]
        return {"model": "m", "messages": [{"role": "user", "content": content}]}

    plain = client.messages.create(**asking(cached=True), max_tokens=50)
    with client.messages.stream(**asking(cached=True), max_tokens=50) as stream:
        streamed = stream.get_final_message()
    for message in (plain, streamed):
        usage = message.usage
        assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (
            2,
            6,
            20,
        )
        assert (len(message.content[0].text.split()), message.stop_reason) == (20, "end_turn")
    assert client.messages.count_tokens(**asking()).input_tokens == 8
    with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
        client.messages.create(**asking("provider-error 401"), max_tokens=50)


def test_the_node_sdks_agree_and_their_own_retries_are_billed(models):
    require_node()
    jobs = [*(models.job() for _ in range(7)), retried := models.job("provider-reply-lost")]
    given = json.dumps({"url": models.url, "prompts": [job.prompt for job in jobs]})
    command = ["node", str(Path(__file__).with_name("model_sdks.js")), given]
    assert json.loads(subprocess.check_output(command, timeout=60)) == {
        **{
            f"{name} {way}": [20, 8, 20]
            for name in ("chat", "responses", "messages")
            for way in ("plain", "streamed")
        },
        "embeddings": [[0.5, -0.5, 0.5, -0.5], 8],
    }
    tries = [v.arrived.request.headers["x-stainless-retry-count"] for v in retried.story.visits]
    assert (tries, len(retried.commits)) == (["0", "1"], 2)
