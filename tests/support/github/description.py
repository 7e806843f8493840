"""Holds requests and replies to GitHub's OpenAPI description, which npm has as @octokit/openapi."""

import json
import os
from functools import cache
from pathlib import Path

from openapi_schema_validator import OAS30Validator, oas30_format_checker

from tests.support.project import ROOT

PATH = Path(
    os.environ.get("OPENAPI_DESCRIPTION") or ROOT / ".tools/node_modules/@octokit/openapi/generated/api.github.com.json"
)
_PROSE = ("description", "example", "examples", "title")


@cache
def _description():
    return json.loads(PATH.read_bytes())


def _inlined(node, *, names=False):
    """Without references and prose, a schema validates several times faster."""
    if isinstance(node, list):
        return [_inlined(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return _inlined(_description()["components"][section][name])
    # The discriminator only repeats what `oneOf` says, by reference.
    dropped = () if names else (*_PROSE, "discriminator")
    schema = {key: _inlined(value, names=key == "properties") for key, value in node.items() if key not in dropped}
    if not names and schema.get("nullable") and ("enum" in schema or "type" not in schema):
        # GitHub means `nullable` as OpenAPI did before 3.0.3: null passes, whatever else the schema says.
        return {"anyOf": [{"enum": [None]}, schema]}
    return schema


@cache
def _operation(method, template):
    return _inlined(_description()["paths"][template][method.lower()])


def _errors(schema, value, place):
    validator = OAS30Validator(schema, format_checker=oas30_format_checker)
    return [f"{place} {error.json_path}: {error.message[:300]}" for error in validator.iter_errors(value)]


def _typed(text, schema):
    if schema.get("type") == "integer" and text.isdigit():
        return int(text)
    return {"true": True, "false": False}.get(text, text) if schema.get("type") == "boolean" else text


def check_request(route, request):
    operation = _operation(route.method, route.template)
    known = {entry["name"]: entry["schema"] for entry in operation.get("parameters", ()) if entry["in"] == "query"}
    problems = [f"unknown parameter {name}" for name in request.query if name not in known]
    for name in request.query.keys() & known.keys():
        # `created` is declared a date-time, and documented as a search range.
        schema = {"type": "string"} if name == "created" else known[name]
        problems += _errors(schema, _typed(request.query[name], schema), name)
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        problems += _errors({"additionalProperties": False, **schema}, request.body, "request")
    elif request.body:
        problems.append("it takes no body")
    return problems


def check_reply(route, reply):
    """Errors are passed over where the operation does not list them: any request can meet a 403, a 404 or a 5xx."""
    described = _operation(route.method, route.template)["responses"].get(str(reply.status))
    if described is None:
        return [] if reply.status >= 400 else [f"status {reply.status} is not described"]
    schema = described.get("content", {}).get("application/json", {}).get("schema")
    return [] if schema is None or isinstance(reply.body, bytes) else _errors(schema, reply.body, "reply")
