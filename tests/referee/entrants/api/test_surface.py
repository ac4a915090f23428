"""The API as strangers meet it: from the OpenAPI document alone, and under Schemathesis."""

import asyncio
import json
import re
from collections import Counter

import hypothesis
import schemathesis
from hypothesis import strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from harnesses.tools import MAX_TOOL_REPLY_BYTES
from referee.entrants.api import openapi
from referee.entrants.api.guide import SIGNING
from referee.entrants.problems import PROBLEMS
from referee.entrants.terms import EntrantLimits
from tests.support.docs import assert_in_docs, markdown_table
from tests.support.entrants import hosting, join, next_turn
from tests.support.stranger import Stranger, signature_headers


async def test_a_client_made_from_the_document_sits_the_exam_and_plays_a_window(tmp_path):
    async with hosting(tmp_path) as host:
        await host.window(exam=True, random_traders=1, rules={"research_time": "2m"})
        result = await asyncio.to_thread(lambda: Stranger(host.url).play_a_window())
    assert (result["status"], result["trades"], result["error_turns"]) == ("finished", 2, 0)


def test_every_schema_that_the_document_refers_to_is_in_it():
    document = openapi.document("https://referee.example.org", "open", EntrantLimits())
    named = set(re.findall(r"#/components/schemas/(\w+)", json.dumps(document)))
    assert {"Report", "Decision"} <= named <= document["components"]["schemas"].keys()


async def test_all_that_the_front_page_links_to_fits_a_tools_reply(tmp_path):
    async with hosting(tmp_path) as host:
        client = await host.client(bound=False)
        refusal = (await client.request("GET", "/entrant")).body
        assert "POST /entrant" in refusal["next"]
        for link in (*(await client.call("GET", "/"))["links"].values(), refusal["type"]):
            reply = await client.request("GET", link)
            assert reply.status == 200 and len(json.dumps(reply.body)) < MAX_TOOL_REPLY_BYTES * 0.75


async def test_schemathesis_finds_no_server_error(tmp_path):
    """Requests are signed, and many name a real window and an open turn, so they reach the handlers."""
    statuses = Counter()

    def fuzz(url, key, places):
        def sign(request):
            body = request.body.encode() if isinstance(request.body, str) else request.body
            request.headers.update(signature_headers(key, request.method, request.url, body))
            return request

        schema = schemathesis.openapi.from_url(f"{url}/openapi.json")
        operations = [found.ok() for found in schema.get_all_operations()]
        last = ("/join", "/decision", "/failure", "/retire")
        for operation in sorted(operations, key=lambda one: [one.path.endswith(end) for end in last[::-1]]):
            modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

            @hypothesis.seed(7)
            @hypothesis.settings(
                max_examples=10, deadline=None, database=None, suppress_health_check=hypothesis.HealthCheck
            )
            @hypothesis.given(strategies.one_of(modes), strategies.booleans())
            def answers_as_documented(case, real):
                if real:
                    case.path_parameters = {
                        k: places.get(k, v) for k, v in (case.path_parameters or {}).items()
                    }
                response = case.call(auth=sign)
                statuses[response.status_code] += 1
                checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
                case.validate_response(response, checks=checks)

            answers_as_documented()

    async with hosting(tmp_path, burst=10_000, wait_s=0, exams_per_day=0) as host:
        client = await host.client()
        window = await host.window(turns=1)
        run = await join(client, window)
        await next_turn(client, run)
        await asyncio.to_thread(
            fuzz, host.url, client.key.private, {"window": window, "run": run, "number": 1}
        )
    print(sorted(statuses.items()))
    assert statuses[200] > 30 and statuses[400] and statuses[401] < statuses.total() / 20


def test_the_docs_state_the_recipe_and_every_limit_and_refusal():
    assert_in_docs("entrants.md", "signing", SIGNING)
    limits = [
        (f"`{name}`", f"{value:g}", EntrantLimits.model_fields[name].description)
        for name, value in EntrantLimits()
    ]
    assert_in_docs("entrants.md", "limits", markdown_table(("Limit", "Value", "Of"), limits))
    refusals = [(str(one.status), f"`{name}`", f"{one.title}.") for name, one in PROBLEMS.items()]
    assert_in_docs("entrants.md", "problems", markdown_table(("Status", "Type", "Means"), refusals))
