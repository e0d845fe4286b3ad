"""The disk tier, in PostgreSQL with pgvector. It needs the `disk` extra."""

from ._schema import FormatError
from .archiver import Archiver
from .tier import DiskTier

__all__ = ["Archiver", "DiskTier", "FormatError"]
