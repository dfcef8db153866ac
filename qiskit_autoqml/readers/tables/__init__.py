"""Table files as features and a target."""
