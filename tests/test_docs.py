"""Every block of the manual runs as printed, in order within its page, in an empty folder.

A block marked `notest` needs hardware or the reader's own file. A ``toml`` or ``python`` block whose first
line is a comment that holds only a file name is saved under that name.
"""

import re
import shlex
from pathlib import Path

import pytest

from siggen.cli import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)( notest)?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_blocks_of_a_page_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", text)):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    for language, skipped, code in BLOCK.findall(text):
        if saved := re.match(r"# ([\w-]+\.(?:toml|py))\n", code):
            Path(saved[1]).write_text(code, encoding="utf-8")
        if language == "python":
            compiled = compile(code, str(page), "exec")
            if not skipped:
                exec(compiled, names)
        elif language in ("sh", "bash", "console") and not skipped:
            for line in code.replace("\\\n", " ").splitlines():
                words = shlex.split(line.removeprefix("$ "), comments=True) if "siggen " in line[:9] else []
                assert not words or main(words[1:]) == 0, line
