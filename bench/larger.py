"""suite.py's rows with ten times the work, which grows along the rows of the first operand, or the heads."""

import runpy
from pathlib import Path

SUITE = runpy.run_path(str(Path(__file__).with_name("suite.py")))
SOURCE = SUITE["SOURCE"]


def tenfold(name, row):
    grown = 3 if name == "attention" else 1
    return row | {
        "inputs": [(shape[0] * (10 if i < grown else 1), *shape[1:]) for i, shape in enumerate(row["inputs"])]
    }


ROWS = {name: tenfold(name, row) for name, row in SUITE["ROWS"].items()}
