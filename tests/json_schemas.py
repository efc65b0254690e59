"""Holds what the binary prints with `--output-format json` to the schemas in schemas/."""

import functools
import json
from pathlib import Path

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from referencing import Registry, Resource

FOLDER = Path(__file__).resolve().parent.parent / "schemas/v1"
SCHEMAS = {path.name: json.loads(path.read_text()) for path in FOLDER.glob("*.json")}
REGISTRY = Registry().with_resources((n, Resource.from_contents(s)) for n, s in SCHEMAS.items())
PROOF_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}


def _declared(schema, file, place=""):
    if "$ref" in schema:
        other, _, name = schema["$ref"].partition("#/$defs/")
        yield from _declared(SCHEMAS[other or file]["$defs"][name], other or file, place)
    for combiner in ("allOf", "anyOf", "oneOf"):
        for part in schema.get(combiner, ()):
            yield from _declared(part, file, place)
    if "items" in schema:
        yield from _declared(schema["items"], file, f"{place}[]")
    for key, field in schema.get("properties", {}).items():
        yield f"{place}.{key}"
        yield from _declared(field, file, f"{place}.{key}")


@functools.cache
def _declared_in(file):
    return frozenset(_declared(SCHEMAS[file], file))


def _printed(value, place=""):
    if isinstance(value, list):
        for item in value:
            yield from _printed(item, f"{place}[]")
    elif isinstance(value, dict):
        for key, field in value.items():
            yield f"{place}.{key}"
            yield from _printed(field, f"{place}.{key}")


def _causes(error):
    return [cause for inner in error.context for cause in _causes(inner)] or [error]


def checked(text, exit_code):
    """The document. Unlike the schemas, which allow for later releases, it refuses new fields."""
    document = json.loads(text)
    file = f"{document['command']}.json"
    if "error" in document and file not in SCHEMAS:
        file = "error.json"
    error = best_match(
        Draft202012Validator({"$ref": file}, registry=REGISTRY).iter_errors(document)
    )
    assert error is None, [f"{cause.json_path}: {cause.message}" for cause in _causes(error)]
    undeclared = set(_printed(document)) - _declared_in(file)
    assert not undeclared, f"add {sorted(undeclared)} to {FOLDER / file}"

    if "error" in document:
        assert exit_code == 2, document
    elif document["command"] == "verify":
        assert exit_code == PROOF_EXIT_CODES[document["status"]], document
    return document
