"""The tests run against an installed wheel, in a scratch folder with a cache of its own."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

import factorflow


@pytest.fixture(scope="session", autouse=True)
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("work")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACTORFLOW_CACHE", str(path / "cache"))
        patch.chdir(path)
        yield path


@pytest.fixture(scope="session")
def shell():
    def run(arguments, code=0):
        program = Path(sysconfig.get_path("scripts"), "factorflow")
        done = subprocess.run([program, *arguments.split()], capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    return run


@pytest.fixture(scope="session")
def rows(folder):
    return factorflow.dataset("rooms", size=16)[::1601]


@pytest.fixture(scope="session")
def model(rows):
    return factorflow.train("smoke", data=rows[0], out="python", seed=3, set={"train": {"steps": 20}})
