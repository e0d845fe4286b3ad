"""Encodes Python values as the arguments of a scope. Equal values share an encoding, and others do not."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from numbers import Integral, Rational, Real
from typing import Any
from uuid import UUID

ScopeArguments = tuple[str | bytes, ...]
ScopePairs = Mapping[str, object]
User = str | int | UUID | None

MAX_VALUE_BYTES = 1024
DECIMAL_PLACES = 6
# Covers the rounding error of arithmetic, and of a float32 setting such as 0.699999988.
FLOAT_TOLERANCE = 1e-7
MAX_EXACT_FLOAT = 2**53
MAX_DECIMAL_EXPONENT = 1000
_MASKED_SECRET = '"**********"'


def encode_scope(pairs: ScopePairs, user: User = None) -> ScopeArguments:
    """Returns the `USER` and `SCOPE` arguments, in that order. A pair whose value is None is omitted."""
    if "user" in pairs:
        raise TypeError("scope has the key 'user', which would not make it private: use the user parameter")
    arguments: ScopeArguments = () if user is None else ("USER", _encode_user(user))
    for name, value in pairs.items():
        if not isinstance(name, str):
            raise TypeError(f"scope keys must be str, not {type(name).__name__}")
        if value is not None:
            # `isprintable` excludes lone surrogates, which the connection cannot encode.
            is_short_text = type(value) is str and len(value) <= MAX_VALUE_BYTES // 4 and value.isprintable()
            encoded: Any = value if is_short_text else _encode_value(value)
            arguments += ("SCOPE", name, encoded)
    return arguments


def _encode_value(value: object) -> str | bytes:
    """A value over `MAX_VALUE_BYTES`, such as a whole prompt, is replaced by its digest."""
    if type(value) is int:
        return str(value)
    if type(value) is float:
        return str(_normalize_float(value))
    while isinstance(value, Enum):
        value = value.value
    if not isinstance(value, bytes):
        text = str(value) if isinstance(value, UUID | date) else value
        value = (text if isinstance(text, str) else _serialize_value(text)).encode(errors="surrogatepass")
    return value if len(value) <= MAX_VALUE_BYTES else _hash_bytes(value)


def hash_value(value: object) -> str:
    """A scope value that identifies `value` without revealing it."""
    return _hash_bytes(_serialize_value(value).encode(errors="surrogatepass"))


def list_pairs(scope: ScopeArguments) -> list[tuple[bytes, bytes]]:
    """The sorted names and values of `SCOPE name value` arguments."""
    arguments = [argument.encode() if isinstance(argument, str) else argument for argument in scope]
    return sorted(zip(arguments[1::3], arguments[2::3], strict=True))


def build_scope(pairs: Iterable[tuple[bytes, bytes]]) -> ScopeArguments:
    """The `SCOPE` arguments for pairs that Redis or the archive returned."""
    return tuple(argument for pair in pairs for argument in ("SCOPE", *pair))


def hash_scope(scope: ScopeArguments) -> bytes:
    """The digest of `SCOPE name value` arguments, independent of the order of the pairs."""
    parts = [part for pair in list_pairs(scope) for part in pair]
    return hashlib.sha256(b"".join(len(part).to_bytes(4, "little") + part for part in parts)).digest()


def _hash_bytes(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def _encode_user(user: object) -> str | bytes:
    if isinstance(user, str | int) or not isinstance(user, Real) or isinstance(user, Rational):
        return _encode_value(user)
    # Several ids round to one such float before the library sees it.
    if not abs(number := float(user)) < MAX_EXACT_FLOAT:
        raise TypeError(f"user is the float {number!r}, which is not an exact id: pass str or int")
    return _encode_value(int(number)) if number.is_integer() else repr(number)


def _normalize_float(number: float) -> int | float:
    rounded = round(number, DECIMAL_PLACES)
    if rounded != number and abs(rounded - number) <= FLOAT_TOLERANCE * min(abs(number), 1.0):
        number = rounded
    return int(number) if number.is_integer() else number


def _serialize_exact_number(number: Decimal | Rational) -> str:
    """As the equal int or float literal if there is one, and else as `numerator/denominator`."""
    if isinstance(number, Decimal):
        if not number.is_finite():
            return json.dumps(float(number))
        if abs(number.adjusted()) > MAX_DECIMAL_EXPONENT:
            raise TypeError(f"a Decimal with exponent {number.adjusted()} cannot be part of a scope")
    fraction = Fraction(number)
    if fraction.denominator > 1 and abs(fraction) < MAX_EXACT_FLOAT:
        literal = repr(float(fraction))
        if Fraction(literal) == fraction:
            return literal
    return str(fraction)


def _serialize_value(value: object) -> str:
    """JSON with sorted keys. A non-string key and a fraction are unquoted, so that no string equals them."""
    if isinstance(value, Enum):
        return _serialize_value(value.value)
    if value is None or isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Decimal | Rational):
        return _serialize_exact_number(value)
    if isinstance(value, Real):
        number = float(value)
        return str(_normalize_float(number)) if math.isfinite(number) else json.dumps(number)
    if isinstance(value, UUID | date):
        return json.dumps(str(value))
    if isinstance(value, Mapping):
        items = sorted(
            (str(key), _serialize_value(key), _serialize_value(item)) for key, item in value.items()
        )
        return "{" + ", ".join(f"{key}: {item}" for _, key, item in items) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_serialize_value, value)) + "]"
    if isinstance(value, set | frozenset):
        return _serialize_value(sorted(value, key=_get_sort_key))
    if hasattr(value, "model_dump"):
        if _MASKED_SECRET in (text := _serialize_value(value.model_dump(mode="json"))):
            raise TypeError(f"a {type(value).__name__} cannot be part of a scope: it masks a secret field")
        return text
    # An object's repr may hold its address, or omit the fields that distinguish two instances.
    raise TypeError(f"a {type(value).__name__} cannot be part of a scope: pass text, a number or JSON data")


def _get_sort_key(member: object) -> str:
    """The order of a set's members. It is part of the stored encoding."""
    text = _serialize_value(member)
    try:
        return repr(json.loads(text))
    except ValueError:
        return text
