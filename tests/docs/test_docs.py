import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.reference import ROOT, pages
from tests.harness import cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"(?ms)^```({languages})\n(.*?)^```$", page.read_text(encoding="utf-8"))


def with_blocks(languages):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, languages)], ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run `make reference`"


@with_blocks("sh|python")
def test_examples_run(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in blocks(page, "sh|python"):
        command = ["bash", "-euc", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stderr


@with_blocks("console")
def test_commands_that_need_services_have_the_options_shown(page):
    for line in "".join(code for _, code in blocks(page, "console")).splitlines():
        if found := re.match(r"(?:\$ )?stormsift ((?:[a-z]+ )*[a-z]+)([^#|]*)", line):
            usage = cli(*found[1].split()[:2], "--help").out
            assert [option for option in re.findall(r"(?<= )--[\w-]+", found[2]) if option not in usage] == [], line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
