"""Parses the reply of SEMCACHE.INFO, and combines those of several partitions."""

from collections.abc import Sequence
from typing import Any

from .protocol import decode_map

Info = dict[str, Any]

# RESP2 sends these as strings.
_FLOAT_FIELDS = ("threshold", "error-rate", "hit-rate", "label-noise")
_MAXIMUM_FIELDS = ("dimension", "embedder", "threshold", "last-invalidation")
# Each of these fractions is a mean, weighted by the other field.
_WEIGHT_FIELDS = {"error-rate": "error-samples", "label-noise": "labels"}


def parse_info(reply: Any) -> Info:
    info = decode_map(reply)
    return info | {name: float(info[name]) for name in _FLOAT_FIELDS if info.get(name) is not None}


def count_hits(info: Info) -> int:
    return sum(value for name, value in info.items() if name.startswith("hits-"))


def merge_infos(infos: Sequence[Info]) -> Info:
    """`infos` is not empty. Sizes and counters are summed."""
    merged: Info = {}
    for name in infos[0]:
        known_infos = [info for info in infos if info.get(name) is not None]
        if name in _WEIGHT_FIELDS:
            total_weight = sum(info[_WEIGHT_FIELDS[name]] for info in known_infos)
            total = sum(info[name] * info[_WEIGHT_FIELDS[name]] for info in known_infos)
            merged[name] = total / total_weight if total_weight else None
        elif name in _MAXIMUM_FIELDS:
            merged[name] = max((info[name] for info in known_infos), default=None)
        else:
            merged[name] = sum(info[name] for info in known_infos)
    hit_count = count_hits(merged)
    return merged | {"hit-rate": hit_count / (hit_count + merged["misses"]) if hit_count else 0.0}
