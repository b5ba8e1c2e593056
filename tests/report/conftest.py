from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.signal import lfilter

import siggen


class Page(HTMLParser):
    """A report's `tags`, and the `text`, table `rows` and `pictures` under each heading."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.rows, self.pictures, self._heading, self._open = set(), {}, {}, {}, "", ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._open = tag
        if tag == "img":
            self.pictures.setdefault(self._heading, []).append(dict(attributes)["src"])
        elif tag == "tr":
            self.rows.setdefault(self._heading, []).append([])
        elif tag in ("td", "th"):
            self.rows[self._heading][-1].append("")

    def handle_endtag(self, tag):
        self._open = ""

    def handle_data(self, data):
        if self._open == "h2":
            self._heading = data
        elif self._open in ("td", "th"):
            self.rows[self._heading][-1][-1] = data
        self.text[self._heading] = self.text.get(self._heading, "") + data


@pytest.fixture(scope="session")
def parsed():
    return lambda report: Page(report.html)


@pytest.fixture(scope="session")
def lag_data():
    """y[k] = 0.8 y[k-1] + 0.5 u[k-1] + e[k] at 10 Hz: a gain of 2.5 and a time constant of 0.448 s."""

    def make(samples=600, **fields):
        random = np.random.default_rng(1)
        u = random.choice([-1.0, 1.0], samples)
        y = lfilter([0, 0.5], [1, -0.8], u) + lfilter([1], [1, -0.8], 0.02 * random.normal(size=samples))
        return siggen.Data(u, y, 10, "zoh", **fields)

    return make
