from ._canvas import saved as saved
from ._canvas import thin as thin
