"""Copies the entries of a cache into a temporary cache."""

from typing import NamedTuple

from redis import ResponseError

from .._core.protocol import Argument, ReplyFields, build_vector_arguments, parse_map
from .._core.runtime import run_sync
from ..synchronous import Cache
from .console import InputError, create_progress_bar
from .faq import hash_text

# Nearer to `maxmemory`, the server could evict entries of the source cache.
MAX_MEMORY_UTILIZATION = 0.8


class CopiedEntry(NamedTuple):
    group: str | None
    answer_hash: str


def copy_entries(source: Cache, target: Cache) -> dict[int, CopiedEntry]:
    """Copies the shared entries with one PUT each, as COPY would pause the server. Returns them by new id."""
    info, copied_entries = source.info(), {}
    _validate_free_memory(target, info["memory"])
    with create_progress_bar("copying", total=info["entries"]) as bar:
        for page in source.scan("WITHVECTOR"):
            for entry in page:
                # `group` has the effect of verdicts, and `put-group` is comparable with the labels of a log.
                label = entry[b"put-group"] or entry[b"group"]
                if entry_id := target.command("PUT", *_build_put_arguments(entry)):
                    group = label and label.decode(errors="replace")
                    copied_entries[entry_id] = CopiedEntry(group, hash_text(entry[b"answer"]))
            bar.update(len(page))
    return copied_entries


def _build_put_arguments(entry: ReplyFields) -> list[Argument]:
    embedder_name = entry[b"embedder"] and entry[b"embedder"].decode(errors="replace")
    arguments = [entry[b"question"], entry[b"answer"], "SHARED", "TICKET", "now"]
    arguments += build_vector_arguments(entry[b"vector"], embedder_name)
    arguments += [argument for pair in parse_map(entry[b"scope"]).items() for argument in ("SCOPE", *pair)]
    if entry[b"group"]:
        arguments += ["GROUP", entry[b"group"]]
    return [*arguments, "PIN"] if entry[b"pinned"] else arguments


def _validate_free_memory(target: Cache, required_bytes: int) -> None:
    node = target._server.get_session().router.get_node(target.key)
    try:
        reply = run_sync(node.execute_command(("INFO", "memory")))
    except ResponseError:
        # An ACL can deny INFO.
        return
    fields = dict(line.split(b":", 1) for line in reply.splitlines() if b":" in line)
    used_bytes, max_bytes = int(fields[b"used_memory"]), int(fields[b"maxmemory"])
    if max_bytes and used_bytes + required_bytes > max_bytes * MAX_MEMORY_UTILIZATION:
        raise InputError(
            f"a copy of the cache needs {required_bytes:,} bytes, and the server uses {used_bytes:,} of "
            f"its maxmemory of {max_bytes:,}: run --from-cache on a server that has loaded a snapshot"
        )
