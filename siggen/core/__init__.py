"""Records, limits and errors. NumPy is the only import at load time."""
