from ._ode import ODE as ODE
from ._ode import Discrete as Discrete
from ._ode import Model as Model
