"""Design an excitation, play it on a bench, and identify the plant with honest error bars.

The public names are listed in ``__init__.pyi`` and imported on first use.
"""

import importlib

import lazy_loader

from siggen.core.shown import Drawn

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

Drawn.painter = staticmethod(
    lambda record, path: importlib.import_module("siggen.plots").record(record, path)
)
