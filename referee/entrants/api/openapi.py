"""The OpenAPI document, made from the routes and their messages."""

import re

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from canonical import Json
from harnesses.tools import TOOLS
from referee.build import build
from referee.core.decisions import decision_schema
from referee.core.orders import ACTIONS
from referee.core.rules import Rules
from referee.entrants.api import guide, messages
from referee.entrants.api.routes import DEFAULT_WAIT_S, ROUTES, ApiRoute, next_turn
from referee.entrants.terms import Admission, EntrantLimits

PROBLEM_TYPE = "application/problem+json"
_PATH_SCHEMAS: dict[str, Json] = {
    "number": {"type": "integer", "minimum": 0, "maximum": 10**9 - 1},
    "tool": {"type": "string", "enum": list(TOOLS)},
}


class _Untitled(GenerateJsonSchema):
    """Leaves titles out of the schemas, to save tokens for a model that reads the whole document."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def document(url: str, admission: Admission, limits: EntrantLimits) -> Json:
    paths: dict[str, Json] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, limits)
    steps = "\n".join(f"{number}. {step}" for number, step in enumerate(guide.steps(admission), 1))
    signature = {"type": "apiKey", "in": "header", "name": "Signature", "description": guide.SIGNING}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": guide.NAME,
            "version": build().version,
            "description": f"{guide.ABOUT}\n\n{steps}",
            "x-limits": limits.model_dump(),
        },
        "servers": [{"url": url}],
        "paths": paths,
        "components": {
            "securitySchemes": {"signature": signature},
            "schemas": _schemas(),
            "responses": {
                "Problem": {"description": "A refusal.", "content": _content("Problem", PROBLEM_TYPE)}
            },
        },
    }


def _operation(route: ApiRoute, limits: EntrantLimits) -> Json:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": _PATH_SCHEMAS.get(name, {"type": "string"})}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    if route.handler is next_turn:
        seconds = {"type": "integer", "minimum": 0, "maximum": limits.wait_s, "default": DEFAULT_WAIT_S}
        parameters.append({"name": "wait", "in": "query", "description": "Seconds.", "schema": seconds})
    given = _content(route.gives) if route.gives else {"text/plain": {"schema": {"type": "string"}}}
    operation: Json = {
        "operationId": route.handler.__name__,
        "summary": route.handler.__doc__,
        "security": [{"signature": []}] if route.signed else [],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", "content": given},
            "default": {"$ref": "#/components/responses/Problem"},
        },
    }
    if route.takes:
        operation["requestBody"] = {"required": True, "content": _content(route.takes)}
    return operation


def _content(model: type[BaseModel] | str, media_type: str = "application/json") -> Json:
    return {media_type: {"schema": _reference(model if isinstance(model, str) else model.__name__)}}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _schemas() -> Json:
    used = (model for route in ROUTES for model in (route.takes, route.gives) if isinstance(model, type))
    models: dict[type[BaseModel], None] = dict.fromkeys([*used, messages.Problem])
    _, found = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Untitled,
    )
    usage = {"type": "array", "items": _reference("Report"), "description": "Your model calls in this turn."}
    decisions = [decision_schema(phase, list(ACTIONS), Rules().max_orders) for phase in ("trade", "research")]
    for schema in decisions:
        schema["properties"]["usage"] = usage
    arguments = [
        tool.definition["parameters"] | {"title": name, "description": tool.definition["description"]}
        for name, tool in TOOLS.items()
    ]
    schemas: Json = found["$defs"]
    return schemas | {
        "Window": _reference("WindowDetail"),  # These two are the released names.
        "Report": _reference("UsageReport"),
        "Decision": {
            "description": "The open turn's `decision_schema` is the exact one.",
            "anyOf": decisions,
        },
        "Arguments": {"description": "Those of the tool that is called.", "anyOf": arguments},
    }
