"""The family of fixed rotations that follow given states: quantum rows, or those of a term map."""
