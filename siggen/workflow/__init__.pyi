from ._connect import check as check
from ._connect import connect as connect
from ._design import make_signal as make_signal
from ._fit import Analysis as Analysis
from ._fit import fit_files as fit_files
from ._fits import load_fit as load_fit
from ._fits import save_fit as save_fit
from ._model import resolve_model as resolve_model
