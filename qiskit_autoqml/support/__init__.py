"""What every layer needs: optional imports, safe writes, memory checks and threads."""
