"""How results show themselves in a notebook."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar


class Printed:
    """A result that a notebook shows as its text."""

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(str(self))}</pre>"


class Drawn(Printed):
    """A record that also has a picture.

    Records lie below the layer that draws, so the root package hands them their `painter`.
    """

    painter: ClassVar[Callable[[Any, str | Path | None], Any]]

    def plot(self, path: str | Path | None = None) -> Any:
        """A matplotlib figure of every channel against time. `path` saves it as PNG, SVG or PDF."""
        return Drawn.painter(self, path)

    def _repr_html_(self) -> str:
        import base64

        picture = base64.b64encode(self.plot()._repr_png_()).decode()
        return (
            f'{super()._repr_html_()}<img alt="Channels against time" src="data:image/png;base64,{picture}">'
        )
