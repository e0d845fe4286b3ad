"""Encodes the module's command arguments, and parses its RESP2 and RESP3 replies."""

import sys
from array import array
from collections.abc import Iterable
from typing import Any

from ..answer import Answer, Layer

Argument = str | bytes | int | float
ReplyFields = dict[bytes, Any]

_LAYERS: dict[bytes, Layer] = {b"exact": "exact", b"alias": "alias", b"semantic": "semantic"}


def parse_map(reply: Any) -> ReplyFields:
    """Accepts a RESP3 map, or a RESP2 array of alternating names and values."""
    return reply if type(reply) is dict else dict(zip(reply[::2], reply[1::2], strict=True))


def decode_map(reply: Any) -> dict[str, Any]:
    """As `parse_map`, with the names and string values decoded. Not for a map with binary values."""
    return {
        name.decode(): value.decode(errors="replace") if isinstance(value, bytes) else value
        for name, value in parse_map(reply).items()
    }


def parse_required_names(settings_reply: Any) -> set[str]:
    """The names of the `SCOPE` pairs that `require-scope` lists, from the reply of CONFIG."""
    return {name.strip() for name in decode_map(settings_reply)["require-scope"].split(",")} - {"", "user"}


def parse_answer(hit: ReplyFields, layer: Layer | None = None) -> Answer:
    """`layer` overrides the layer that the module reported."""
    layer = layer or _LAYERS[hit[b"layer"]]
    group = hit.get(b"group")
    return Answer(
        hit[b"answer"],
        layer,
        hit[b"question"].decode(),
        float(hit[b"score"]),
        hit[b"id"],
        None,
        group and group.decode(errors="replace"),
    )


def repeat_option(keyword: str, values: Iterable[Argument]) -> list[Argument]:
    """Returns `keyword value` for each value, as in `TAG a TAG b`."""
    return [argument for value in values for argument in (keyword, value)]


def pack_vector(vector: Iterable[float]) -> bytes:
    """Returns little-endian float32, which is the module's `FP32` format."""
    return _swap_if_big_endian(array("f", vector)).tobytes()


def unpack_vector(blob: bytes) -> list[float]:
    return _swap_if_big_endian(array("f", blob)).tolist()


def build_vector_arguments(blob: bytes | None, embedder_name: str | None) -> tuple[Argument, ...]:
    if blob is None:
        return ()
    return ("FP32", blob, "EMBEDDER", embedder_name) if embedder_name else ("FP32", blob)


def _swap_if_big_endian(floats: "array[float]") -> "array[float]":
    if sys.byteorder == "big":
        floats.byteswap()
    return floats
