from ._page import Report as Report
from ._page import write as write
from ._subject import Subject as Subject
