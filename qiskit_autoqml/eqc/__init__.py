"""EQC: genomes, mutations, tuning, both protocols and the estimator."""
