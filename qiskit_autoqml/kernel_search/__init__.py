"""AutoQSVC and AutoQSVR: genomes, first circuits, fitness, selection and the estimators."""
