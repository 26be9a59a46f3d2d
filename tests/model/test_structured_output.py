import json

import pytest
from jsonschema import Draft202012Validator

from agent import UserError
from agent.text import to_json
from tests.support.replies import call

pytestmark = pytest.mark.anyio

PERSON = json.dumps({"type": "object", "properties": {"age": {"type": "integer", "minimum": 0}}, "required": ["age"]})


def answer(**input):
    return call("StructuredOutput", **input)


def test_a_valid_call_ends_the_run_and_is_printed(api, reins):
    api.script(answer(age="7"), answer(age=7))
    done = reins("--tools=", "--json-schema", PERSON, "-p", "How old?")
    assert (done.returncode, done.stdout) == (0, '{"age":7}\n')
    assert "$.age: '7' is not of type 'integer'" in api.requests[1].results[0].text
    assert api.requests[0].tools["StructuredOutput"]["input_schema"] == json.loads(PERSON)


def test_five_invalid_answers_fail_the_run(api, reins):
    api.script(*(answer(age=-1) for _ in range(5)))
    done = reins("-p", "How old?", "--json-schema", PERSON, "--output-format", "json")
    assert (done.returncode, json.loads(done.stdout)["subtype"]) == (1, "error_max_structured_output_retries")


async def test_each_turn_gets_one_reminder(api, session_of):
    api.script("Seven", "Still seven", "Eight", answer(age=8))
    async with session_of(json_schema=PERSON) as session:
        reports = [await session.ask("How old?") for _ in range(2)]
    assert [(one.ending, one.structured_output) for one in reports] == [("completed", None), ("completed", {"age": 8})]
    assert ["not called" in sent.last_text for sent in api.requests] == [False, True, False, True]


@pytest.mark.parametrize(
    ("schema", "bad", "good"),
    [
        ({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}, ["a"], [1]),
        ({"type": "array", "items": {"$ref": "#"}}, [[1]], [[[]]]),
        ({"$ref": "#/$defs/n", "$defs": {"n": {"type": "object"}}}, 1, {}),
        ({"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"a": 1, "b": 1}, {"a": 1}),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "type": "boolean"}, 0, False),
        ({"type": ["string", "null"]}, 1, None),
    ],
)
async def test_other_schemas_travel_in_a_field(api, session_of, schema, bad, good):
    api.script(answer(), answer(value=bad), answer(value=good))
    async with session_of(json_schema=json.dumps(schema)) as session:
        report = await session.ask("Go")
    assert report.structured_output is not None and to_json(report.structured_output) == to_json(good)
    declared = Draft202012Validator(api.requests[0].tools["StructuredOutput"]["input_schema"])
    assert declared.is_valid({"value": good}) and not declared.is_valid({"value": bad})


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("{nope", "--json-schema:1:2"),
        ("[]", "expected a JSON object"),
        ('{"type": "intger"}', r"\$.type"),
        ('{"$schema": 1}', "must be a string"),
        ('{"pattern": "("}', "regex"),
        ('{"items": {"$ref": "#/$defs/gone"}}', "#/.defs/gone"),
        ('{"properties": {"a": {"$ref": "URL/schema.json"}}}', "nothing is fetched"),
    ],
)
async def test_a_bad_schema_is_refused_before_any_request(api, session_of, schema, words):
    with pytest.raises(UserError, match=words):
        async with session_of(json_schema=schema.replace("URL", api.url)):
            pass
    assert not api.traffic


async def test_a_resume_declares_the_schema_of_its_own_run(api, session_of):
    api.script("Plain", answer(age=1), answer(age=2), "Plain again")
    for schema in (None, PERSON, PERSON, None):
        async with session_of(json_schema=schema, continue_latest=True) as session:
            assert (await session.ask("Go")).ending == "completed"
    assert ["StructuredOutput" in sent.tools for sent in api.requests] == [False, True, True, False]
    assert '"thinking"' in json.dumps(api.requests[2].messages)
