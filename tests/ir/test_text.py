"""Reading attributes and types from their text."""

import pytest

from eqsat.ir import attributes, types


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("array<i32: 1, -2>", [1, -2]),
        ("array<i64>", []),
        ("dense<[1, 2]> : vector<2xi32>", [1, 2]),
        ("dense<3> : tensor<2xi64>", [3, 3]),
        ("array<i1: true>", None),
        ("[1]", None),
        (None, None),
    ],
)
def test_as_integers(text, numbers):
    assert attributes.as_integers(text) == numbers


@pytest.mark.parametrize(
    ("text", "type"),
    [
        ("1 : i32", "i32"),
        ("true", "i1"),
        ('dense<"> : x"> : tensor<!tf_type.string>', "tensor<!tf_type.string>"),
        ('"a : b"', None),
        ("[1 : i8]", None),
        ("{a = 1 : i8}", None),
    ],
)
def test_value_type(text, type):
    assert attributes.value_type(text) == type


def test_dictionary_is_sorted_and_read_back():
    entries = {"b c": '"x, y"', "_a": "unit", "Z": "[1, 2]"}
    assert attributes.dictionary(entries) == '{Z = [1, 2], _a, "b c" = "x, y"}'
    assert attributes.as_dictionary(attributes.dictionary(entries)) == entries


@pytest.mark.parametrize(
    "signature",
    [((), ()), (("i1", "tuple<i1, i8>"), ("i8",)), (("(i1) -> i8",), ("() -> ()",))],
)
def test_function_types_are_read_back(signature):
    assert types.as_function(types.function_type(*signature)) == signature


@pytest.mark.parametrize("type", ["", "i1", "(i1)", "tuple<() -> ()>"])
def test_other_types_are_not_functions(type):
    assert types.as_function(type) is None
