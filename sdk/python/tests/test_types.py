"""Dataclasses as JSON, and as schemas."""

import enum
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import pytest
import wopf
from wopf import _codec
from wopf._schema import Schemas


class Color(enum.Enum):
    RED = "red"


@dataclass
class Port:
    number: Annotated[int, "Where it listens.", {"minimum": 1}]
    target: int | str = "http"


@dataclass
class Spec:
    ports: list[Port]
    started_at: datetime | None
    mode: Literal["a", "b"] = "a"
    color: Color = Color.RED
    weights: dict[str, float] = field(default_factory=dict)
    tls: bool = field(default=False, metadata={"name": "TLS"})
    extra: Any = None


def test_json_goes_there_and_back():
    sent = {
        "ports": [{"number": 1, "target": 2}],
        "startedAt": "2030-01-01T00:00:00Z",
        "weights": {"a_b": 1},
        "TLS": True,
    }
    spec = _codec.decode(Spec, sent | {"unknown": 1})
    assert spec == Spec([Port(1, 2)], datetime(2030, 1, 1, tzinfo=UTC), weights={"a_b": 1}, tls=True)
    assert _codec.encode(spec) == sent | {"mode": "a", "color": "red"}


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ({}, "ports must be present"),
        ({"ports": [{"number": "hunter2"}]}, r"ports\[0\].number must be of the type int$"),
        ({"ports": [{"number": True}]}, "must be of the type int"),
        ({"ports": [], "startedAt": "2030-01-01"}, "startedAt must be a time"),
        ({"ports": [], "color": "blue"}, "color must be one of"),
    ],
)
def test_an_error_names_the_field_and_not_its_value(sent, message):
    with pytest.raises(wopf.PermanentError, match=message):
        _codec.decode(Spec, sent)


def test_the_schema_is_structural():
    schema = Schemas(is_for_crd=True).of(Spec, "spec")
    assert schema["required"] == ["ports"]
    assert schema["properties"]["ports"]["items"]["properties"] == {
        "number": {"type": "integer", "description": "Where it listens.", "minimum": 1},
        "target": {"x-kubernetes-int-or-string": True, "default": "http"},
    }
    assert schema["properties"]["color"] == {"type": "string", "enum": ["red"], "default": "red"}
    assert schema["properties"]["extra"] == {"x-kubernetes-preserve-unknown-fields": True}


@pytest.mark.parametrize(("hint", "message"), [(set[str], "has no schema"), (int | Port, "is a union")])
def test_a_type_without_a_schema_is_refused(hint, message):
    with pytest.raises(TypeError, match=message):
        Schemas(is_for_crd=True).of(hint, "spec")


def test_a_missing_part_is_added_by_a_write_and_not_by_a_read():
    body = wopf.Object(kind="Pod")
    assert body.labels.get("a") is None
    assert body == {"kind": "Pod"}
    body.labels["a"] = "b"
    assert body == {"kind": "Pod", "metadata": {"labels": {"a": "b"}}}
