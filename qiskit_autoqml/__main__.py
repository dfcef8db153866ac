"""``python -m qiskit_autoqml``."""

import sys

from qiskit_autoqml.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
