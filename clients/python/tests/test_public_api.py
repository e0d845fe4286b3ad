import inspect
import pkgutil
from typing import Any

import pytest

import semcache
import semcache.disk
import semcache.langchain
import semcache.openai

PUBLIC_CLASSES = [
    value
    for module in (semcache, semcache.disk, semcache.langchain, semcache.openai)
    for name in module.__all__
    if inspect.isclass(value := getattr(module, name))
]


def test_package_has_only_expected_public_modules():
    names = {module.name for module in pkgutil.iter_modules(semcache.__path__)} - {"_adapters", "_core"}
    assert names == {
        "answer",
        "asynchronous",
        "cli",
        "disk",
        "embedders",
        "errors",
        "langchain",
        "openai",
        "synchronous",
    }


def test_cache_has_no_public_attribute_but_its_key(cache, async_cache):
    for client in cache, async_cache:
        assert [name for name in vars(client) if not name.startswith("_")] == ["key"]


@pytest.mark.parametrize("public_class", PUBLIC_CLASSES, ids=lambda value: value.__name__)
def test_public_class_has_docstrings_and_typed_parameters(public_class):
    assert public_class.__doc__
    for name, method in vars(public_class).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            assert method.__doc__, name
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            for parameter in inspect.signature(method).parameters.values():
                assert (parameter.kind, parameter.annotation) != (parameter.VAR_KEYWORD, Any), name
