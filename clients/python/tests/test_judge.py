"""`semcache judge` against a real server and a local endpoint."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import redis

from semcache import Cache
from semcache.cli.judge import worker
from semcache.cli.judge.pair_source import PairSource
from support import embed_text, generate_question
from temporary_servers import run_redis_cluster, run_redis_server, wait_until

pytest_plugins = ["cli_support"]

PAIR_COUNT = 12


class EndpointHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        self.server.requests.append(request)
        self.server.prompts.append(prompt)
        result = self.server.respond(prompt)
        status, text = (result, "") if isinstance(result, int) else (200, result)
        choices = [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]
        body = json.dumps(
            {"choices": choices} if status == 200 else {"error": {"message": "Failed."}}
        ).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint(monkeypatch):
    """`respond` maps a prompt to the reply's text, or to an HTTP status."""
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), EndpointHandler) as endpoint:
        endpoint.requests, endpoint.prompts, endpoint.respond = [], [], lambda prompt: "SAME"
        base_url = f"http://127.0.0.1:{endpoint.server_port}/v1"
        endpoint.options = ["--model", "openai:small", "--base-url", base_url, "--rate", "inf"]
        threading.Thread(target=endpoint.serve_forever, args=(0.01,)).start()
        yield endpoint
        endpoint.shutdown()


@pytest.fixture
def run_judge(run_cli, cache, endpoint, monkeypatch):
    monkeypatch.setattr(worker, "TICK_SECONDS", 0.001)
    monkeypatch.setattr(worker, "MIN_BACKOFF_SECONDS", 0.001)
    store_pairs(cache)
    return lambda *options: run_cli("judge", *endpoint.options, "--until-idle", *options)


def store_pairs(cache, start=0, **options):
    """Stores two similar questions for each of `PAIR_COUNT` unrelated topics."""
    for seed in range(start, start + PAIR_COUNT):
        for question in generate_question(seed), generate_question(seed).replace("do", "can", 1):
            cache.put(question, "An answer.", **options)


@contextmanager
def start_judge(server, key, *options):
    program = [sys.executable, "-c", "import sys; from semcache.cli.main import main; sys.exit(main())"]
    command = [*program, "judge", key, "--url", server.url, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, cwd=Path(__file__).parent, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_line(process, text):
    assert any(text in line for line in process.stderr)


def test_verdicts_join_groups_and_private_questions_are_not_sent(run_judge, cache, endpoint):
    store_pairs(cache, start=100, user="u")
    status, output = run_judge("--parameters", '{"temperature": 0}')
    assert (status, "no pairs are left" in output, f"{PAIR_COUNT} same" in output) == (0, True, True)
    assert (cache.info()["groups"], cache.info()["grouped-entries"]) == (PAIR_COUNT, 2 * PAIR_COUNT)
    assert not any(generate_question(seed)[9:] in "".join(endpoint.prompts) for seed in range(100, 112))
    assert {(request["model"], request["temperature"]) for request in endpoint.requests} == {("small", 0)}


async def judge_different(prompt):
    assert prompt.asked in prompt and prompt.stored in prompt and prompt.answer == "An answer."
    return False


def test_python_function_is_the_model(run_judge, cache):
    status, output = run_judge("--model", "python:test_judge:judge_different")
    assert (status, " 0 same" in output, cache.info()["groups"]) == (0, True, 2 * PAIR_COUNT)


def test_budget_is_exact_and_the_next_run_continues(run_judge, cache, endpoint):
    assert "--max-calls is reached" in run_judge("--max-calls", "5", "--concurrency", "8")[1]
    assert len(endpoint.prompts) == 5
    run_judge()
    assert len(endpoint.prompts) == len(set(endpoint.prompts)) == cache.info()["groups"] == PAIR_COUNT


def test_rate_limit_delays_the_second_call(server, cache, endpoint):
    store_pairs(cache)
    with start_judge(server, cache.key, *endpoint.options, "--rate", "0.01") as process:
        wait_for_line(process, "1 same")
        process.terminate()
        assert (process.wait(), len(endpoint.prompts)) == (0, 1)


@pytest.mark.parametrize("failure", [429, 500, 503, 400])
def test_outage_uses_no_budget_and_loses_no_pair(run_judge, cache, endpoint, failure):
    responses = iter(["SAME", *[failure] * 6])
    endpoint.respond = lambda prompt: next(responses, "SAME")
    # A first rejection is attributed to its pair.
    expected_count = PAIR_COUNT - (failure == 400)
    status, output = run_judge("--max-calls", str(expected_count), "--concurrency", "1")
    assert (status, "6 failed calls" in output, cache.info()["groups"]) == (0, True, expected_count)


def test_call_that_hangs_is_retried(run_judge, cache, endpoint):
    is_done = threading.Event()
    endpoint.respond = lambda prompt: "SAME" if len(endpoint.prompts) > 1 or is_done.wait() else 500
    status = run_judge("--timeout", "1")[0]
    is_done.set()
    assert (status, cache.info()["groups"]) == (0, PAIR_COUNT)


@pytest.mark.parametrize(
    ("response", "message", "call_count"),
    [
        (401, "OPENAI_API_KEY", 1),
        (404, "check --model", 1),
        (400, "check --model", worker.MAX_INITIAL_REJECTIONS),
        (503, "times in a row", worker.MAX_CONSECUTIVE_FAILURES + 1),
        ("Hello!", "'Hello!'", worker.MAX_INITIAL_UNREADABLE),
    ],
)
def test_permanent_failure_stops_the_worker(run_judge, cache, endpoint, response, message, call_count):
    endpoint.respond = lambda prompt: response
    status, output = run_judge("--concurrency", "1")
    assert (status, message in output.splitlines()[-1], len(endpoint.prompts)) == (2, True, call_count)
    assert cache.info()["groups"] == 0


@pytest.mark.parametrize(
    ("response", "call_count"), [("Perhaps", 1), (400, 1), (500, worker.MAX_PAIR_FAILURES)]
)
def test_one_bad_pair_is_skipped(run_judge, cache, endpoint, response, call_count):
    endpoint.respond = lambda prompt: response if [prompt] == endpoint.prompts[1:2] else "SAME"
    status, output = run_judge("--concurrency", "1")
    assert (status, "1 skipped" in output, cache.info()["groups"]) == (0, True, PAIR_COUNT - 1)
    # After an empty reply to PAIRS, a failed pair is retried with no successful call in between.
    actual_count = endpoint.prompts.count(endpoint.prompts[1])
    assert actual_count >= call_count if response == 500 else actual_count == call_count


def test_skipped_pair_is_remembered_after_a_restart_for_the_same_model(cache):
    store_pairs(cache)
    [reply] = cache.command("PAIRS", "COUNT", 1)
    sources = [PairSource(cache, model_name) for model_name in ("small", "small", "large")]
    sources[0].mark_skipped(sources[0]._parse_pair(cache.key, reply))
    assert [source.is_skipped(source._parse_pair(cache.key, reply)) for source in sources] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_the_worker_with_a_summary(server, cache, endpoint, stop_signal):
    store_pairs(cache)
    with start_judge(server, cache.key, *endpoint.options) as process:
        wait_until(lambda: cache.info()["groups"] == PAIR_COUNT)
        process.send_signal(stop_signal)
        output, errors = process.communicate()
    assert (process.returncode, f"{PAIR_COUNT} same" in output, "Traceback" in errors) == (0, True, False)


def test_worker_survives_a_restart_and_a_demotion(key, endpoint, tmp_path):
    with (
        run_redis_server("--dir", tmp_path) as server,
        start_judge(server, key, *endpoint.options) as process,
    ):
        with Cache(key, server.url, embedder=embed_text, timeout=10) as cache:
            store_pairs(cache)
            wait_until(lambda: cache.info()["groups"] == PAIR_COUNT)
        redis.Redis(port=server.port).save()
        server.process.kill()
        wait_for_line(process, "retrying")
        with (
            run_redis_server("--dir", tmp_path, port=server.port),
            run_redis_server("--repl-diskless-sync-delay", 3600) as other_server,
            Cache(key, server.url, embedder=embed_text, timeout=10) as cache,
        ):
            client = redis.Redis(port=server.port)
            client.replicaof("127.0.0.1", other_server.port)
            wait_for_line(process, "read only")
            client.replicaof("NO", "ONE")
            store_pairs(cache, start=PAIR_COUNT)
            wait_until(lambda: cache.info()["groups"] == 2 * PAIR_COUNT)


def test_worker_runs_on_a_cluster(run_judge, key, endpoint):
    endpoint.respond = lambda prompt: "Perhaps" if prompt == endpoint.prompts[0] else "SAME"
    with run_redis_cluster() as nodes, Cache(key, nodes[0].url, embedder=embed_text, cluster=True) as cache:
        store_pairs(cache)
        assert run_judge("--url", nodes[1].url, "--cluster")[0] == 0
        assert cache.info()["groups"] == PAIR_COUNT - 1
