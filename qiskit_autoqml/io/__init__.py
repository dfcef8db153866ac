"""Images, tables and model files."""
