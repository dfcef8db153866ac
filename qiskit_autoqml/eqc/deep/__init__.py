"""The deep family: entangled rotations whose angles are weighted sums of the features."""
