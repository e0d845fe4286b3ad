"""The README's example and the demo with the real embedder, and installation from a wheel and from Git."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from temporary_servers import ROOT


def run_process(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def test_readme_example_prints_semantic_hit(server, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    output = run_process(
        sys.executable, "-c", code, cwd=tmp_path, env=os.environ | {"SEMCACHE_URL": server.url}
    )
    assert len(code.strip().splitlines()) <= 5
    assert "semantic" in output


def test_demo_prints_every_layer():
    output = run_process(sys.executable, ROOT / "examples/demo/demo.py")
    for expected in ("exact", "semantic", "alias", "miss: number", "miss: personal", "INVALIDATE"):
        assert f"\n  {expected}" in output
    assert "10% off" not in output.split("INVALIDATE")[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_outside_checkout(server, key, tmp_path, source):
    pip, project = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "repo/clients/python"
    shutil.copytree(ROOT / "clients/python", project, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if source == "wheel":
        run_process(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, project)
        [package] = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", tmp_path / "repo", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]):
            run_process(*git, *step)
        package = f"git+file://{tmp_path}/repo#subdirectory=clients/python"
    run_process(*pip, "install", "--no-compile", "--target", tmp_path / "site", package)
    # With -S, nothing is importable but the package and what it declares.
    command = [sys.executable, "-S", tmp_path / "site/bin/semcache", "report", key, "--url", server.url]
    run_process(*command, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "site")})
    assert key in (tmp_path / "semcache-report.html").read_text()
