"""A pytest plugin that runs the `semcache` command in the test's process."""

import re

import pytest

from semcache.cli.main import main


@pytest.fixture
def run_cli(server, key, tmp_path, capsys, monkeypatch, redis_client):
    """The function writes `rows` to `filename`, and returns the exit status and the output."""
    monkeypatch.setenv("SEMCACHE_URL", server.url)
    monkeypatch.setenv("SEMCACHE_EMBEDDER", "python:support:embed_text")
    monkeypatch.delenv("SEMCACHE_DISK", raising=False)
    monkeypatch.chdir(tmp_path)

    def run_command(command, *options, rows=(), filename="in.tsv"):
        (tmp_path / filename).parent.mkdir(exist_ok=True)
        (tmp_path / filename).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
        status = main([command, key, *options])
        assert redis_client.keys(f"{key}:scratch:*") == []
        return status, re.sub(" +", " ", "".join(capsys.readouterr()))

    return run_command
