from ._dynamic import DynamicFit as DynamicFit
from ._fit import Fit as Fit
from ._fit import from_record as from_record
