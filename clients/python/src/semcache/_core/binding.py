"""Maps a call of a decorated function to the arguments of `Cache.ask`."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from .options import Options

# An argument with one of these names gets the scope key `<name>-argument`, as in entries that 0.1.0 stored.
_OPTION_NAMES = {"tags", "ttl", "threshold", "shared"}


class CallBinder:
    """Any argument may change the answer, so all but the question and those in `ignore` join the scope."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str], options: Options) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        self._ignored_names = {ignore} if isinstance(ignore, str) else set(ignore)
        self._options = options
        self._fixed_scope = {"function": function.__qualname__, **(options.get("scope") or {})}
        self._reserved_names = {*self._fixed_scope, *_OPTION_NAMES, *(["user"] if "user" in options else [])}
        names = [name for name in self._signature.parameters if name not in self._ignored_names]
        if names[:1] in (["self"], ["cls"]):
            raise TypeError(
                f'pass ignore=["{names[0]}"], and add its attributes that change the answer to the scope'
            )
        if not names:
            raise TypeError(f"{function.__qualname__} must take the question as its first argument")
        self._question_parameter = names[0]

    def bind_call(self, /, *args: Any, **kwargs: Any) -> tuple[str, Callable[[str], Any], Options]:
        """Returns the question, a function that repeats the call for any question, and the options."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()

        def generate_answer(question: str) -> Any:
            bound.arguments[self._question_parameter] = question
            return self._function(*bound.args, **bound.kwargs)

        arguments: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            is_var_keyword = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            arguments.update(value if is_var_keyword else {name: value})
        question = arguments.pop(self._question_parameter)
        scope = {
            f"{name}-argument" if name in self._reserved_names else name: value
            for name, value in arguments.items()
            if name not in self._ignored_names
        }
        user = scope.pop("user", self._options.get("user"))
        return question, generate_answer, {**self._options, "scope": scope | self._fixed_scope, "user": user}
