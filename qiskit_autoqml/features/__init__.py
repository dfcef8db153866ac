"""From tables and images to the numbers that circuits read."""
