"""The EQC paper's protocol."""
