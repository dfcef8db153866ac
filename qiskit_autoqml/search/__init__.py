"""How circuits are scored, seeded and chosen."""
