"""Model files, their migrations, and exports."""
