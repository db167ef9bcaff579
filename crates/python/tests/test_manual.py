"""The manual's code runs, with a tiny model in place of `standard`."""

import os
import pathlib
import re
import subprocess
import sysconfig

import pytest
from PIL import Image

import factorflow

DOCS = pathlib.Path(__file__).parents[3] / "docs"


def blocks(page):
    text = (DOCS / page).read_text(encoding="utf-8").replace('"standard"', '"smoke"')
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_page_on_python():
    names = {}
    exec("".join(code for language, code in blocks("python.md") if language == "python"), names)
    assert names["swapped"].shape == names["edited"].shape == (8, 16, 16, 3)


@pytest.mark.skipif(os.name == "nt", reason="the page is written for a POSIX shell")
def test_the_walk_through():
    for row, (image, factors) in enumerate(zip(*factorflow.dataset("rooms")[::2001], strict=True)):
        path = pathlib.Path(f"photos/person{factors[2]}/{'left' if factors[5] < 7 else 'right'}_{row}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    for language, code in blocks("walkthrough.md"):
        if language == "toml":
            pathlib.Path(code.split()[1]).write_text(code)
        elif language == "sh":
            subprocess.run(["sh", "-ec", code], env=environment, check=True)
    assert "\\label{tab:poses}" in pathlib.Path("studies/poses/table.tex").read_text()
    assert pathlib.Path("poses.pdf").read_bytes().startswith(b"%PDF")
