"""Checks the encodings in tests/vectors/encoding.json, which the Java client's tests also read."""

import json
from array import array
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest

from semcache._core.protocol import pack_vector
from semcache._core.scope import encode_scope, hash_value
from temporary_servers import ROOT

CASES = json.loads((ROOT / "tests/vectors/encoding.json").read_text(encoding="utf-8"))
CONVERTERS = {
    "decimal": Decimal,
    "uuid": UUID,
    "date": date.fromisoformat,
    "float64": float,
    "float32": lambda text: array("f", [float(text)])[0],
}


def parse_value(case):
    if "repeat" in case:
        return case["value"] * case["repeat"]
    return CONVERTERS[case["type"]](case["value"]) if "type" in case else case["value"]


def get_expected_bytes(case):
    if "hex" in case:
        return bytes.fromhex(case["hex"])
    return case.get("encoded", parse_value(case)).encode()


def convert_to_bytes(argument):
    return argument if isinstance(argument, bytes) else argument.encode()


@pytest.mark.parametrize("case", CASES["scope_values"])
def test_scope_value_has_the_shared_encoding(case):
    assert convert_to_bytes(encode_scope({"name": parse_value(case)})[-1]) == get_expected_bytes(case)


@pytest.mark.parametrize("case", CASES["users"])
def test_user_has_the_shared_encoding(case):
    assert convert_to_bytes(encode_scope({}, parse_value(case))[-1]) == get_expected_bytes(case)


@pytest.mark.parametrize("case", CASES["digests"])
def test_digest_has_the_shared_encoding(case):
    assert hash_value(parse_value(case)).encode() == get_expected_bytes(case)


@pytest.mark.parametrize("case", CASES["vectors"])
def test_vector_has_the_shared_encoding(case):
    assert pack_vector(case["value"]) == get_expected_bytes(case)
