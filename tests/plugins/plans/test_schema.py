import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from support.project import REPOSITORY

PUBLISHED = REPOSITORY / "docs" / "plan.schema.json"


@pytest.fixture
def schema(project):
    return project.bench().call("test_schema").require()["document"]


def test_the_published_schema_is_current(schema):
    advice = "run: hilgate test-schema --output docs/plan.schema.json --force"
    assert json.loads(PUBLISHED.read_text()) == schema, advice


def test_the_example_plans_meet_the_schema(schema):
    jsonschema.Draft7Validator.check_schema(schema)
    plans = list(REPOSITORY.glob("examples/**/testconfig*.yaml"))
    assert plans
    for plan in plans:
        jsonschema.validate(YAML(typ="safe").load(plan), schema)


@pytest.mark.parametrize(
    ("step", "loads"),
    [
        ({"action": "reset", "debugger": "dut", "mode": "${mode}"}, True),
        ({"action": "repeat", "count": "${count}", "steps": [{"action": "reset"}]}, True),
        ({"action": "can_open", "bus_id": "dut_can"}, True),
        ({"action": "rest"}, False),
        ({"action": "reset", "mode": "walk"}, False),
        ({"action": "reset", "port_id": "dut_uart"}, False),
        ({"action": "uart_absent", "device": "dut_uart"}, False),
        ({"action": "delay", "duration_ms": "soon"}, False),
        ({"action": "repeat", "count": 2, "steps": [{"action": "reset", "mdoe": "run"}]}, False),
    ],
)
def test_the_schema_agrees_with_the_loader(project, schema, step, loads):
    plan = {"version": 6, "values": {"mode": "halt", "count": 2}, "steps": [step]}
    project.write("p.json", json.dumps(plan))
    assert project.bench().call("check_plan", {"plans": ["p.json"]}).ok is loads
    assert jsonschema.Draft7Validator(schema).is_valid(plan) is loads
