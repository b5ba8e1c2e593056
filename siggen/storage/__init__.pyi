from ._loader import load as load
from ._writer import RunWriter as RunWriter
from ._writer import save_run as save_run
