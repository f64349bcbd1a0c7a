"""Stormsift as users install it. The libraries are this environment's, so nothing large is downloaded."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from stormsift import pipelines

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for step in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m."]):
        run("git", *step, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_is_whole_and_runs_the_demo(repository, tmp_path, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--wheel", "--out-dir", tmp_path, cwd=repository)
        [requirement] = tmp_path.glob("*.whl")
    run(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(UV, "pip", "install", "--python", "env", "--no-deps", requirement, cwd=tmp_path)
    [installed] = tmp_path.glob("env/lib/*/site-packages/stormsift")
    (installed.parent / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    sources = repository / "src/stormsift"
    assert [f for f in sources.rglob("*") if not (installed / f.relative_to(sources)).exists()] == []
    for kernel in (ROOT / "src/stormsift").rglob("*.nbc"):  # spares compiling them a second time
        (installed / kernel.relative_to(ROOT / "src/stormsift")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kernel, installed / kernel.relative_to(ROOT / "src/stormsift"))

    where = run("env/bin/python", "-c", "import stormsift.topologies.lift as t; print(t.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(installed)
    table = run("env/bin/stormsift", "demo", "--records", 10_000, cwd=tmp_path)
    assert {line.split()[0] for line in table.splitlines()[2:]} == set(pipelines.NAMES)
