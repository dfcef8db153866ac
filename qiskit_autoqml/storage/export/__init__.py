"""A model for other programs: QPY, OpenQASM and a NumPy predictor."""
