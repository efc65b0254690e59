"""The schemas are sound and cover every command. `Tpuport.json` holds all output to them."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from json_schemas import SCHEMAS, checked


def test_each_command_that_prints_json_has_a_schema_that_covers_its_errors(tpuport):
    commands = re.findall(r"^  ([a-z]+) ", tpuport("--help").stdout, re.MULTILINE)
    with_json = [c for c in commands if re.search("--output-format.*json", tpuport(c, "-h").stdout)]
    assert {f"{name}.json" for name in [*with_json, "common", "error"]} == set(SCHEMAS)
    for command in [*with_json, "no-such-command"]:
        assert "error" in tpuport.json(command, "--no-such-option")[1]
    for schema in SCHEMAS.values():
        Draft202012Validator.check_schema(schema)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda finding: finding.pop("line"), "'line' is a required property"),
        (lambda finding: finding.update(line="7"), "not of type 'integer'"),
        (lambda finding: finding["fix"].update(risk=1), r"add \['.findings\[\].fix.risk'\]"),
    ],
)
def test_a_field_that_is_lost_changed_or_undeclared_is_noticed(audit, change, complaint):
    document = audit({"train.py": "import torch\nx = torch.ones(1).cuda()\n"}, "--select", "DEV")
    change(document["findings"][0])
    with pytest.raises(AssertionError, match=complaint):
        checked(json.dumps(document), 1)
