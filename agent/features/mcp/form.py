"""The fields of a form that a server asks the user to fill in, and what counts as a value for each."""

from __future__ import annotations

import math
import re
from datetime import date, datetime
from typing import Annotated, Any

import msgspec

from tools.text import Json, as_list, as_object

_BOUNDS = {"minimum": "ge", "maximum": "le", "minLength": "min_length", "maxLength": "max_length"}
_FORMATS = {"email": (r"[^@\s]+@[^@\s]+", "an email address"), "uri": (r"[A-Za-z][\w+.-]*:\S+", "a URL")}
_DATES = {"date": date, "date-time": datetime}


class Field:
    """One property of a form's schema. The server wrote it, so any part may be missing or odd."""

    def __init__(self, name: str, schema: object, is_required: bool) -> None:
        self.name, self.is_required = name, is_required
        self.schema = as_object(schema)
        self.title = str(self.schema.get("title") or name)
        self.takes_many = self.schema.get("type") == "array"

    @property
    def choices(self) -> list[tuple[str, Any]]:
        """Each with its label. Empty where the value is typed."""
        if self.schema.get("type") == "boolean":
            return [("Yes", True), ("No", False)]
        schema = as_object(self.schema.get("items")) if self.takes_many else self.schema
        if values := as_list(schema.get("enum")):
            labels = as_list(schema.get("enumNames"))
            return list(zip(map(str, labels if len(labels) == len(values) else values), values, strict=True))
        titled = map(as_object, as_list(schema.get("oneOf") or schema.get("anyOf")))
        return [(str(one.get("title") or one["const"]), one["const"]) for one in titled if "const" in one]

    def parse(self, text: str) -> Any:
        """Raises ValueError, in words for the user."""
        if self.takes_many:
            return self.counted([part.strip() for part in text.split(",")])
        kind = {"integer": int, "number": float}.get(str(self.schema.get("type")), str)
        keys = ("minLength", "maxLength") if kind is str else ("minimum", "maximum")
        bounds = {_BOUNDS[key]: self.schema[key] for key in keys if isinstance(self.schema.get(key), int | float)}
        try:
            bounded: Any = Annotated[kind, msgspec.Meta(**bounds)]
            value = msgspec.convert(text, bounded, strict=False)
        except TypeError:  # Bounds that do not fit the type are left to the server.
            value = msgspec.convert(text, kind, strict=False)
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("Expected a number")
        if (form := str(self.schema.get("format"))) in _DATES:
            msgspec.convert(text, _DATES[form])
        if form in _FORMATS and not re.fullmatch(_FORMATS[form][0], text):
            raise ValueError(f"Expected {_FORMATS[form][1]}")
        return value

    def counted(self, values: list[Any]) -> list[Any]:
        least, most = self.schema.get("minItems"), self.schema.get("maxItems")
        if isinstance(least, int) and len(values) < least:
            raise ValueError(f"Choose at least {least}")
        if isinstance(most, int) and len(values) > most:
            raise ValueError(f"Choose at most {most}")
        return values


def fields_of(schema: Json) -> list[Field]:
    required = as_list(schema.get("required"))
    return [Field(name, one, name in required) for name, one in as_object(schema.get("properties")).items()]
