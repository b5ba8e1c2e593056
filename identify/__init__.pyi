from ._dynamic import DynamicFit as DynamicFit
from ._fit import Fit as Fit
from ._fit import from_record as from_record
from ._validation import Comparison as Comparison
from ._validation import Validation as Validation
from ._validation import compare as compare
from ._validation import fit_percent as fit_percent
