"""Records, limits and errors. NumPy is the only import at load time."""

__version__ = "0.1.0"
