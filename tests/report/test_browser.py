"""The page as headless Chromium renders it, from a local file."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import siggen
from siggen import storage, workflow

MARKUP = "<b id=x>$a_$</b><script>document.title='run'</script>\"'&amp;{{ 7*7 }}"

# The report may run no script, so a frame around it measures it.
FRAME = """<iframe src="report.html" width="{width}" onload="
const page = this.contentDocument, root = page.documentElement;
document.body.textContent = JSON.stringify({{
  pictures: [...page.images].map(image => image.naturalWidth),
  overflow: root.scrollWidth - root.clientWidth,
  foreign: page.querySelectorAll('script, b, [onerror], a').length,
  fetched: this.contentWindow.performance.getEntriesByType('resource').map(entry => entry.name),
  parameters: page.querySelector('table').getBoundingClientRect().top,
  text: page.body.innerText,
}})"></iframe>"""


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files""".split()  # noqa: SIM905
    flags += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")

    def show(path, action):
        command = [program, *flags, action, path.as_uri()]
        return subprocess.run(command, capture_output=True, check=True, timeout=120, encoding="utf-8").stdout

    return show


@pytest.fixture(scope="module")
def page(tmp_path_factory, lag_data):
    folder = tmp_path_factory.mktemp("page")
    data = lag_data(inputs=["温度"], outputs=[MARKUP], units={MARKUP: "<i>"}, notes=[f"Note {MARKUP}"])
    signal = siggen.Signal(data.u[:-1], 10, recipe={"kind": MARKUP})
    run = siggen.Run(signal, data, flags=[f"Flag {MARKUP}"], provenance={MARKUP: "x" * 400})
    storage.save_run(run, folder / "R&D")
    return workflow.report(folder / "R&D", folder / "report.html", "arx").path


@pytest.mark.parametrize("width", [1200, 400])
def test_it_renders_offline_and_users_text_stays_text(chromium, page, width):
    frame = page.with_name("frame.html")
    frame.write_text(FRAME.format(width=width))
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", chromium(frame, "--dump-dom"), re.S)[1]))
    assert len(seen["pictures"]) == 7
    assert min(seen["pictures"]) > 400
    assert (seen["overflow"], seen["foreign"], seen["fetched"]) == (0, 0, [])
    assert seen["parameters"] < 900
    for text in ("R&D", "温度", f"Note {MARKUP}", f"Flag {MARKUP}"):
        assert text in seen["text"]


def test_it_prints_on_a_few_pages_with_every_picture(chromium, page):
    pdf = page.with_suffix(".pdf")
    chromium(page, f"--print-to-pdf={pdf}")
    assert 3 <= len(re.findall(rb"/Type /Page\b", pdf.read_bytes())) <= 8
    assert len(re.findall(rb"/Subtype /Image", pdf.read_bytes())) >= 7
