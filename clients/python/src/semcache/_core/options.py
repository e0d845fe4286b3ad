"""The keyword options of `Cache.ask`, for the decorators and adapters that store and forward them."""

from collections.abc import Collection, Mapping
from typing import Any, TypedDict, get_args

from .fallback import FallbackOption
from .replies import Tag, Tags, normalize_tags
from .request import Lifetime, Mode
from .scope import ScopePairs, User, encode_scope

_CHOICES = {"fallback": get_args(FallbackOption), "mode": get_args(Mode)}


class Options(TypedDict, total=False):
    """`Cache.ask` describes each option."""

    scope: ScopePairs | None
    tags: Tags
    user: User
    ttl: Lifetime
    threshold: float | None
    shared: bool
    group: Tag | None
    fallback: FallbackOption | None
    mode: Mode | None


def check_choice(name: str, value: object) -> None:
    """Raises ValueError unless `value` is None or a choice of the option `name`."""
    if value is not None and value not in _CHOICES[name]:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, _CHOICES[name]))}, not {value!r}")


def merge_options(*layers: Mapping[str, Any], names: Collection[str] = Options.__annotations__) -> Any:
    """Later layers override earlier ones, and scopes merge by key. Raises for an invalid option."""
    merged: dict[str, Any] = {"scope": {}}
    for layer in layers:
        for name, value in layer.items():
            if name not in names:
                raise TypeError(f"unknown option {name!r}: expected one of {', '.join(names)}")
            if value is None:
                continue
            if name in _CHOICES:
                check_choice(name, value)
            if name == "scope":
                value = {**merged["scope"], **value}
            # An iterator of tags would be exhausted by the first request.
            merged[name] = normalize_tags(value) if name == "tags" else value
    encode_scope(merged["scope"], merged.get("user"))
    return merged
