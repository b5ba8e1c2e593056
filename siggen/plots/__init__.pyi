from ._canvas import saved as saved
from ._canvas import thin as thin
from ._signal import signal as signal
from ._time import FreeRun as FreeRun
from ._time import correlations as correlations
from ._time import outputs as outputs
