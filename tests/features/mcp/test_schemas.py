import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agent.features.mcp.content import Converter
from agent.features.mcp.schemas import api_schema, decoded, fitted_name

KEYWORDS = "type properties required items oneOf anyOf allOf $ref $defs definitions enum minimum"
WORDS = st.sampled_from([*KEYWORDS.split(), "#/$defs/type", "object", "string", "a b", "a_b", "é", ""])
VALUES = st.recursive(
    WORDS | st.booleans() | st.none() | st.integers(-1, 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=10,
)


@given(st.dictionaries(WORDS, VALUES, max_size=4))
def test_any_schema_becomes_one_that_the_api_takes(given):
    schema, _ = api_schema(given)
    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object" and not schema.keys() & {"oneOf", "anyOf", "allOf"}
    assert all(re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII) for key in schema["properties"])


def test_a_valid_schema_is_kept():
    schema = {"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"minimum": 1}}}
    assert api_schema(schema) == (schema, {})


def test_alternatives_require_only_what_all_require():
    kinds = [{"properties": {"kind": {"const": name}, name: {}}, "required": ["kind", name]} for name in "ab"]
    schema, _ = api_schema({"oneOf": [{"$ref": "#/$defs/a"}, kinds[1]], "$defs": {"a": kinds[0]}})
    assert schema["required"] == ["kind"]
    assert schema["properties"] == {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "a": {}, "b": {}}


@given(st.lists(st.text("ab", max_size=2).map(lambda text: text * 40), max_size=8))
def test_fitted_names_are_short_and_distinct(names):
    taken = set()
    for name in names:
        taken.add(fitted_name(name, taken, name))
    assert len(taken) == len(names) and all(0 < len(name) <= 64 for name in taken)


def test_a_schema_too_deep_to_check_keeps_its_arguments():
    schema = {}
    for _ in range(400):
        schema = {"properties": {"inner": schema}}
    assert api_schema(schema)[0] == {"type": "object", "properties": {"inner": {}}}


OBJECT = {"type": "object"}


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        ({"$ref": "#/$defs/place"}, '{"id": "7"}', {"id": "7"}),
        ({"anyOf": [{"$ref": "#/$defs/place"}, {"type": "null"}]}, "{}", {}),
        ({"allOf": [{"description": "Where"}, OBJECT]}, "{}", {}),
        ({"type": ["array", "null"], "items": {"oneOf": [OBJECT, {"type": "number"}]}}, '["{}", "5"]', [{}, 5]),
        ({"properties": {"on": {"type": "boolean"}}}, {"on": "false", "other": "1"}, {"on": False, "other": "1"}),
        ({"type": "object", "additionalProperties": {"enum": [1, 2]}}, {"a": "2"}, {"a": 2}),
        ({"$ref": "#"}, '{"x": "{}"}', {"x": {}}),
        ({"anyOf": [OBJECT, {"type": "string"}]}, "{}", "{}"),
        ({"anyOf": [OBJECT, {}]}, "{}", "{}"),
        ({"$ref": "#/properties/x"}, "{}", "{}"),
        (OBJECT, "[]", "[]"),
        (OBJECT, "{oops", "{oops"),
    ],
)
def test_text_is_decoded_only_where_it_cannot_be_meant_as_text(schema, sent, meant):
    whole, _ = api_schema({"properties": {"x": schema}, "$defs": {"place": OBJECT}})
    assert decoded({"x": sent}, whole) == {"x": meant}


@given(st.dictionaries(WORDS, VALUES, max_size=4), VALUES)
def test_decoding_changes_only_the_spelling(schema, value):
    whole, _ = api_schema({"properties": {"x": schema}})
    assert decoded({"x": json.dumps(value)}, whole)["x"] in (value, json.dumps(value))


@pytest.mark.parametrize(
    ("texts", "data", "is_added"),
    [
        (["2 boards"], {"boards": ["a", "b"]}, True),
        (["2 boards"], {"result": ["a", "b"]}, True),
        ([], {"result": []}, True),
        (["Found:", '{\n  "n": 1\n}'], {"n": 1}, False),
        (["12"], {"result": "12"}, False),
        (['{"n": 1}', '{"n": 2}'], {"result": [{"n": 1}, {"n": 2}]}, False),
        (["Done"], None, False),
    ],
)
def test_structured_content_is_sent_once(texts, data, is_added):
    result = {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": data}
    added = Converter(None).result(result)[len(texts) :]
    assert [json.loads(block["text"]) for block in added] == ([data] if is_added else [])
