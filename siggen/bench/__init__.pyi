from ._bench import Bench as Bench
from ._cable import CableCheck as CableCheck
from ._cable import check_cable as check_cable
from ._capture import Capture as Capture
from ._file import read_setup as read_setup
from ._file import setup_from as setup_from
from ._setup import Setup as Setup
