from ._address import connect as connect
from ._bench import SimulatedBench as SimulatedBench
from ._bench import bench as bench
from ._faults import FAULTS as FAULTS
from ._options import GENERATORS as GENERATORS
from ._options import SCOPES as SCOPES
from ._plant import CABLE as CABLE
from ._plant import Dynamics as Dynamics
