"""Compiled numerics: states, Gram matrices, expectation values and the search's SVM solver."""
