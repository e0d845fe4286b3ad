"""`semcache judge`: asks a model for verdicts on the pairs that the module offers."""

from .command import run_command

__all__ = ["run_command"]
