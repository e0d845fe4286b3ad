"""The argument parser and the entry point."""

import argparse
import io
import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from redis import RedisError
from redis.exceptions import RedisClusterException

from .._core.keyspace import encode_partition_id
from . import archive, audit, calibrate, judge, metrics, replay, report, warm
from .console import InputError, describe_error
from .embedding import DEFAULT_EMBEDDER
from .prices import Price
from .tables import DEFAULT_ENCODING


def _parse_name_value(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator or not name.strip():
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _parse_fraction(text: str) -> float:
    try:
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = -1
    if not 0 <= fraction <= 1:
        raise argparse.ArgumentTypeError(f"expected a fraction from 0 to 1, such as 0.05 or 5%, not {text!r}")
    return fraction


def _parse_positive_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = 0
    if not number > 0:
        raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")
    return number


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected 0 or a positive integer, not {text!r}")
    return int(text)


def _parse_json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError(f"expected a JSON object, not {text!r}")
    return value


def _add_file_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--encoding", default=DEFAULT_ENCODING, help="the file's encoding (default: UTF-8)")
    command.add_argument(
        "--columns",
        type=lambda text: text.split(","),
        default=(),
        help="A,B: the columns of a file with no header",
    )
    _add_repeatable_option(command, "--sheet", "NAME", "a sheet to read (default: all visible)", "sheets")
    command.add_argument(
        "--embedder",
        default=os.environ.get("SEMCACHE_EMBEDDER", DEFAULT_EMBEDDER),
        help="onnx:MODEL, st:MODEL, openai:MODEL or python:MODULE:NAME (default: %(default)s)",
    )
    command.add_argument("--prefix", default="", help="prepended to each text, such as 'query: ' for e5")


def _add_repeatable_option(
    command: argparse.ArgumentParser, flag: str, metavar: str, help_text: str, dest: str | None = None
) -> None:
    parse_value = _parse_name_value if "=" in metavar else str
    command.add_argument(
        flag, action="append", default=[], type=parse_value, metavar=metavar, help=help_text, dest=dest
    )


def _add_set_option(command: argparse.ArgumentParser) -> None:
    _add_repeatable_option(command, "--set", "NAME=VALUE", "a setting for the temporary cache", "settings")


def _add_row_options(command: argparse.ArgumentParser) -> None:
    _add_repeatable_option(command, "--scope", "NAME=VALUE", "a scope pair that the application sends")
    _add_repeatable_option(command, "--scope-column", "NAME", "a column to add to each row's scope")
    command.add_argument("--group-column", metavar="NAME", help="the column that names each row's group")


def _add_replay_options(command: argparse.ArgumentParser) -> None:
    _add_row_options(command)
    command.add_argument("--from-cache", action="store_true", help="start from a copy of the cache's entries")
    command.add_argument("--price", type=Price.parse_option, help="per million tokens, such as 'USD 2.50'")
    _add_set_option(command)
    _add_file_options(command)


def _add_disk_option(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--disk",
        default=os.environ.get("SEMCACHE_DISK"),
        metavar="URL",
        help="the PostgreSQL URL of the disk tier (default: $SEMCACHE_DISK)",
    )


def _add_warm_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file",
        type=Path,
        help="columns: question, answer, and optionally alternatives, group, id, tags, tokens",
    )
    _add_row_options(command)
    _add_repeatable_option(command, "--tag", "TAG", "a tag for every answer")
    command.add_argument("--no-pin", action="store_true", help="let the answers expire and be evicted")
    command.add_argument("--sync", action="store_true", help="remove the wordings that have left this FAQ")
    command.add_argument("--name", help="identifies the FAQ between runs (default: from the file's path)")
    _add_disk_option(command)
    _add_file_options(command)


def _add_judge_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--model", required=True, help="openai:MODEL or python:MODULE:FUNCTION")
    command.add_argument(
        "--base-url",
        metavar="URL",
        help="an OpenAI-compatible endpoint (default: $OPENAI_BASE_URL, or OpenAI)",
    )
    command.add_argument(
        "--parameters", type=_parse_json_object, metavar="JSON", help="fields to add to each request's body"
    )
    command.add_argument(
        "--max-calls", type=_parse_positive_integer, metavar="N", help="exit after N answered calls"
    )
    command.add_argument(
        "--rate",
        type=_parse_positive_number,
        default=60.0,
        metavar="N",
        help="the maximum calls per minute; inf is no limit (default: 60)",
    )
    command.add_argument(
        "--concurrency",
        type=_parse_positive_integer,
        metavar="N",
        help="the maximum concurrent calls (default: 4 for an endpoint, 1 for a function)",
    )
    command.add_argument(
        "--timeout",
        type=_parse_positive_number,
        default=60.0,
        metavar="SECONDS",
        help="the timeout of one call (default: 60)",
    )
    command.add_argument("--until-idle", action="store_true", help="exit when no pairs are left")


def _add_archive_options(command: argparse.ArgumentParser) -> None:
    _add_disk_option(command)
    command.add_argument(
        "--high",
        dest="high_watermark",
        type=_parse_fraction,
        default=0.8,
        metavar="FRACTION",
        help="the high watermark: archive above this fraction of the budget (default: %(default)s)",
    )
    command.add_argument(
        "--low",
        dest="low_watermark",
        type=_parse_fraction,
        default=0.7,
        metavar="FRACTION",
        help="the low watermark: archive down to this fraction (default: %(default)s)",
    )
    command.add_argument(
        "--every",
        dest="interval",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="the interval between passes (default: %(default)s)",
    )
    command.add_argument("--once", action="store_true", help="run one pass and exit")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="semcache", description="Loads, measures and maintains a semcache cache."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        name: str, run_command: Callable[[argparse.Namespace], int], description: str
    ) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=description, description=description)
        command.set_defaults(run_command=run_command)
        if name == "metrics":
            command.add_argument("keys", nargs="+", metavar="key", help="the caches' Redis keys")
        else:
            command.add_argument("key", help="the cache's Redis key")
        command.add_argument("--url", help="the server (default: $SEMCACHE_URL, or redis://localhost:6379)")
        command.add_argument("--cluster", action="store_true", help="the server is a Cluster node")
        command.set_defaults(partition_by=None, partition=None)
        partition_options = command.add_mutually_exclusive_group()
        if name not in ("replay", "calibrate"):
            partition_options.add_argument(
                "--partition-by", metavar="NAME", help="the scope pair by which the cache is partitioned"
            )
        if name in ("replay", "calibrate", "audit", "judge", "report"):
            partition_options.add_argument(
                "--partition", metavar="TENANT", help="use only this partition of a partitioned cache"
            )
        return command

    command = add_command("warm", warm.run_command, "Load a FAQ and pin it.")
    _add_warm_options(command)

    command = add_command("replay", replay.run_command, "Measure what a cache would save on a question log.")
    command.add_argument("file", type=Path, help="columns: question, and optionally intent, answer, tokens")
    _add_replay_options(command)

    command = add_command("calibrate", calibrate.run_command, "Check the wrong-hit rate on labelled pairs.")
    command.add_argument("file", type=Path, help="columns: question_a, question_b, same")
    command.add_argument(
        "--max-error", type=_parse_fraction, help="fail above this rate (default: the cache's max-error)"
    )
    command.add_argument("--apply", action="store_true", help="on a pass, send the labels to the cache")
    _add_set_option(command)
    _add_file_options(command)

    command = add_command("audit", audit.run_command, "Prompt for verdicts on a sample of recent lookups.")
    command.add_argument("--count", type=int, default=20, help="the sample size, at most 300 (default: 20)")
    command.add_argument("--save", type=Path, metavar="FILE", help="append the verdicts to a JSON Lines file")
    _add_repeatable_option(command, "--scope", "NAME=VALUE", "sample only scopes with this pair")

    command = add_command("judge", judge.run_command, "Keep asking a model which questions share an answer.")
    _add_judge_options(command)

    command = add_command("archive", archive.run_command, "Keep moving the coldest entries to the disk tier.")
    _add_archive_options(command)

    command = add_command("metrics", metrics.run_command, "Serve Prometheus metrics.")
    command.add_argument("--bind", default="127.0.0.1", help="the listen address (default: %(default)s)")
    command.add_argument("--port", type=int, default=9479, help="the listen port (default: %(default)s)")
    command.add_argument(
        "--top-partitions",
        type=_parse_count,
        default=20,
        metavar="N",
        help="the number of partitions, largest first, that get their own series (default: %(default)s)",
    )
    command.add_argument("--once", action="store_true", help="print the metrics and exit")

    command = add_command("report", report.run_command, "Write an HTML page about the cache.")
    command.add_argument("--output", "-o", type=Path, default=Path("semcache-report.html"), metavar="FILE")
    command.add_argument("--pairs", dest="file", type=Path, help="labelled pairs, to chart wrong hits")
    command.add_argument("--log", type=Path, metavar="FILE", help="a question log to replay and chart")
    _add_replay_options(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 on success, 1 if the check of `calibrate` fails, and 2 for an error."""
    options = _build_parser().parse_args(arguments)
    if options.partition is not None:
        options.key = f"{options.key}:{encode_partition_id(options.partition)}"
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The output quotes users' text, which the locale's encoding may lack.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(name)s: %(message)s")
    try:
        return int(options.run_command(options))
    except (InputError, OSError, ImportError, ValueError, RedisError, RedisClusterException) as error:
        print(f"semcache: {describe_error(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
