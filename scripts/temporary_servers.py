"""Context managers that run temporary servers, for the demo, the Python tests and the benchmarks."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import redis
from redis.crc import key_slot

ROOT = Path(__file__).resolve().parent.parent
MODULE_FILENAME = f"libsemcache.{'dylib' if sys.platform == 'darwin' else 'so'}"
MODULE_PATH = Path(os.environ.get("SEMCACHE_MODULE") or ROOT / "target/release" / MODULE_FILENAME).resolve()
SERVER_PATH = Path(os.environ.get("SEMCACHE_SERVER") or ROOT / ".local/redis8/bin/redis-server")
POSTGRES_DIRECTORY = ROOT / ".local/postgres"
FAST_SYNC_OPTIONS = ("--repl-diskless-sync-delay", 0)

# By default SIGTERM skips `finally` blocks, and would leave the servers running.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))


@dataclass
class RedisServer:
    port: int
    process: "subprocess.Popen[bytes]"

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"

    def execute_command(self, *arguments: object) -> Any:
        client: Any = redis.Redis("127.0.0.1", self.port, driver_info=None, protocol=2)
        with client:
            return client.execute_command(*arguments)


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(condition: Callable[[], Any], timeout: float = 60) -> Any:
    """Polls `condition`, and returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition is still false after {timeout} s")
        time.sleep(0.01)
    return value


@contextmanager
def _run_process(
    command: list[Any], log_path: Path, ready_message: str, stop_signal: signal.Signals, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    with log_path.open("wb") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        wait_until(
            lambda: process.poll() is not None or ready_message in log_path.read_text(errors="replace")
        )
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} did not start:\n{log_path.read_text(errors='replace')[-2000:]}")
        yield process
    finally:
        process.send_signal(stop_signal)
        process.wait()


@contextmanager
def run_redis_server(
    *options: object, program: Path = SERVER_PATH, port: int | None = None
) -> Iterator[RedisServer]:
    port = port or find_free_port()
    with tempfile.TemporaryDirectory(prefix="semcache-") as directory:
        command = [program, "--bind", "127.0.0.1", "--port", port, "--dir", directory, "--save", ""]
        command += ["--loadmodule", MODULE_PATH, *options]
        with _run_process(command, Path(directory, "log"), "Ready to accept", signal.SIGKILL) as process:
            yield RedisServer(port, process)


def _is_cluster_ready(client: Any) -> bool:
    return b"cluster_state:ok" in client.execute_command("CLUSTER", "INFO")


def _has_seen_replicas(client: Any) -> bool:
    return bool(client.execute_command("CLUSTER", "NODES").count(b"slave") == 3)


def wait_for_replicas(primary: RedisServer, replica_count: int = 1) -> None:
    """Returns once that many replicas have acknowledged a write."""
    client: Any = redis.Redis("127.0.0.1", primary.port)
    with client:
        wait_until(lambda: len(client.role()[2]) == replica_count)
        client.publish("ready", "")
        wait_until(lambda: client.wait(replica_count, 100) == replica_count)


@contextmanager
def run_redis_cluster(
    *options: object, program: Path = SERVER_PATH, has_replicas: bool = False
) -> Iterator[list[RedisServer]]:
    """Runs a Cluster of three primaries. With `has_replicas`, their replicas follow them in the list."""
    with ExitStack() as stack:
        nodes, bus_ports = [], []
        for _ in range(6 if has_replicas else 3):
            port, bus_port = find_free_port(), find_free_port()
            node_options = (
                "--cluster-enabled",
                "yes",
                "--cluster-port",
                bus_port,
                *FAST_SYNC_OPTIONS,
                *options,
            )
            nodes.append(stack.enter_context(run_redis_server(*node_options, program=program, port=port)))
            bus_ports.append(bus_port)
        clients: list[Any] = [stack.enter_context(redis.Redis("127.0.0.1", node.port)) for node in nodes]
        for index, client in enumerate(clients):
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            if index < 3:
                slot_range = 16384 * index // 3, 16384 * (index + 1) // 3 - 1
                client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slot_range)
        for index, client in enumerate(clients):
            for node, bus_port in zip(nodes[:index], bus_ports, strict=False):
                client.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus_port)
        for client in clients:
            wait_until(partial(_is_cluster_ready, client))
        for primary, replica in zip(clients, clients[3:], strict=False):
            replica.execute_command("CLUSTER", "REPLICATE", primary.execute_command("CLUSTER", "MYID"))
        for node in nodes[:3] if has_replicas else ():
            wait_for_replicas(node)
        for client in clients if has_replicas else ():
            wait_until(partial(_has_seen_replicas, client))
        yield nodes


@dataclass
class SlotMigration:
    slot: int
    target_id: bytes


def begin_slot_migration(primaries: list[RedisServer], key: str) -> SlotMigration:
    """Moves the keys of the slot of `key` to the next primary. Its owner then replies ASK."""
    slot = key_slot(key.encode())
    ranges = primaries[0].execute_command("CLUSTER", "SLOTS")
    owner_port = next(owner[1] for first, last, owner, *_ in ranges if first <= slot <= last)
    index = [node.port for node in primaries].index(owner_port)
    source, target = primaries[index], primaries[(index + 1) % len(primaries)]
    source_id, target_id = (node.execute_command("CLUSTER", "MYID") for node in (source, target))
    target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    while keys := source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100):
        source.execute_command("MIGRATE", "127.0.0.1", target.port, "", 0, 60_000, "KEYS", *keys)
    return SlotMigration(slot, target_id)


def finish_slot_migration(primaries: list[RedisServer], migration: SlotMigration) -> None:
    """The slot's former owner then replies MOVED."""
    # The target must own the slot before the source redirects to it.
    for node in sorted(
        primaries, key=lambda node: node.execute_command("CLUSTER", "MYID") != migration.target_id
    ):
        node.execute_command("CLUSTER", "SETSLOT", migration.slot, "NODE", migration.target_id)


@contextmanager
def run_sentinel(primary: RedisServer) -> Iterator[RedisServer]:
    """Runs one Sentinel, which monitors `primary` under the name `main`."""
    port = find_free_port()
    with tempfile.TemporaryDirectory(prefix="semcache-") as directory:
        config_path = Path(directory, "sentinel.conf")
        monitor_line = f"sentinel monitor main 127.0.0.1 {primary.port} 1"
        config_path.write_text(f"bind 127.0.0.1\nport {port}\ndir {directory}\n{monitor_line}\n")
        command = [SERVER_PATH, config_path, "--sentinel"]
        with _run_process(command, Path(directory, "log"), "+monitor", signal.SIGKILL) as process:
            yield RedisServer(port, process)


@contextmanager
def run_postgres_server() -> Iterator[str]:
    """Yields the connection string. The server listens only on a Unix socket in its own directory."""
    with tempfile.TemporaryDirectory(prefix="semcache-") as name:
        directory, install_directory = Path(name), POSTGRES_DIRECTORY
        options: dict[str, Any] = {"cwd": directory}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and another user may be unable to read this checkout.
            nobody = pwd.getpwnam("nobody")
            os.chown(directory, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            install_directory = directory / "postgres"
            shutil.copytree(
                POSTGRES_DIRECTORY,
                install_directory,
                symlinks=True,
                ignore=shutil.ignore_patterns("include", "*.a"),
            )
        data_directory = directory / "data"
        initdb = [
            install_directory / "bin/initdb",
            "-D",
            data_directory,
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run([*map(str, initdb), "-A", "trust"], check=True, stdout=subprocess.DEVNULL, **options)
        command = [install_directory / "bin/postgres", "-D", data_directory, "-k", directory, "-h", "", "-F"]
        with _run_process(command, directory / "log", "ready to accept", signal.SIGQUIT, **options):
            yield f"host={directory} user=postgres"
