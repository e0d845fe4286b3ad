from datetime import date
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from uuid import UUID

import pytest

from semcache import Cache
from semcache._core.scope import encode_scope
from support import QUESTION, MockModel, fail_on_miss


class Tier(Enum):
    GOLD = "gold"


@pytest.mark.parametrize(
    ("value", "encoding"),
    [
        ("acme", "acme"),
        (3, "3"),
        (True, "true"),
        (1.0, "1"),
        (0.1 + 0.2, "0.3"),
        (0.699999988079071, "0.7"),
        (Decimal("0.70"), "0.7"),
        (Fraction(1, 4), "0.25"),
        (Tier.GOLD, "gold"),
        (date(2026, 1, 2), "2026-01-02"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ({"b": (1, None), "a": {"密", "z"}}, '{"a": ["z", "密"], "b": [1, null]}'),
        ("x" * 2000, "sha256:5c0e0ea421571c300b5df6aec0a118b5c3dc02e0683a546341d5efc689df2f58"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_scope_encoding_equals_that_of_0_1_0(cache, value, encoding):
    cache.command("PUT", QUESTION, "stored", "SCOPE", "name", encoding)
    assert cache.get(QUESTION, scope={"name": value}).text == "stored"


def test_decorator_scope_equals_that_of_0_1_0(cache):
    @cache.cached(scope={"tenant": "a"})
    def support(question, language="en", tags="x", tenant="b", scope="s"):
        fail_on_miss(question)

    pairs = {"function": support.__qualname__, "tenant": "a", "language": "en", "scope": "s"}
    cache.command(
        "PUT", QUESTION, "stored", *encode_scope(pairs | {"tags-argument": "x", "tenant-argument": "b"})
    )
    assert support(QUESTION).text == "stored"


@pytest.mark.parametrize("parameter", ["user", "scope"])
@pytest.mark.parametrize(
    "values",
    [
        (Decimal(1234567890123456790), Decimal(1234567890123456789)),
        (Decimal("0.1234567"), Decimal("0.1234568")),
        (Fraction(10**20 + 1, 3), Fraction(10**20 + 4, 3)),
        (Fraction(1, 3), 1 / 3),
        (1e-7, 2e-7),
        (1234567.1234567, 1234567.1234568),
        ({1: "a"}, {"1": "a"}),
        ({1: "a", "1": "b"}, {1: "c", "1": "b"}),
        ([Decimal(10**20)], [Decimal(10**20 + 1)]),
    ],
    ids=str,
)
def test_distinct_values_have_distinct_scopes(cache, parameter, values):
    first, second = ({"user": value} if parameter == "user" else {"scope": {"id": value}} for value in values)
    cache.put(QUESTION, "first", **first)
    assert (cache.get(QUESTION, **first).text, cache.get(QUESTION, **second)) == ("first", None)


def test_inexact_float_user_is_rejected(cache):
    with pytest.raises(TypeError, match="exact id"):
        cache.get(QUESTION, user=float(1234567890123456789))


@pytest.mark.parametrize("options", [{"tag": "promo"}, {"scope": {"user": "u"}}, {"scope": "acme"}], ids=str)
async def test_invalid_option_raises_at_the_call(cache, async_cache, options):
    for target in cache, async_cache:
        with pytest.raises(TypeError):
            target.stream(QUESTION, fail_on_miss, **options)
        with pytest.raises(TypeError):
            target.cached(**options)
    for name, arguments in {
        "ask": (QUESTION, fail_on_miss),
        "get": (QUESTION,),
        "put": (QUESTION, "a"),
        "invalidate": (),
    }.items():
        with pytest.raises(TypeError):
            getattr(cache, name)(*arguments, **options)
        with pytest.raises(TypeError):
            await getattr(async_cache, name)(*arguments, **options)
    with pytest.raises(TypeError):
        Cache(cache.key, **options)


def test_call_scope_overrides_default_scope_by_key(cache, server):
    with Cache(cache.key, server.url, scope={"tenant": "a", "model": "small"}, timeout=10) as scoped:
        scoped.ask(QUESTION, MockModel(), scope={"model": "large"})
    assert cache.get(QUESTION, scope={"tenant": "a", "model": "large"}).layer == "exact"
