"""sum-coverage.py BUILD LEAST: sums gcov's line counts for compiler/ and runtime/, and fails below LEAST percent.

The lines that never ran are listed in BUILD/missed.txt.
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

Lines = dict[int, bool]


def read_counts(build: Path) -> dict[Path, Lines]:
    objects = sorted(path for top in ("compiler", "runtime") for path in (build / "obj" / top).rglob("*.o"))
    reports = subprocess.run(["gcov", "--json-format", "--stdout", *objects], capture_output=True, check=True)
    files: dict[Path, Lines] = defaultdict(dict)
    for report in reports.stdout.splitlines():
        for file in json.loads(report)["files"]:
            path = Path(file["file"])
            for line in file["lines"] if path.parts[0] in ("compiler", "runtime") and path.exists() else ():
                number = line["line_number"]
                files[path][number] = files[path].get(number, False) or line["count"] > 0
    return files


def main(build: Path, least: float) -> int:
    folders: dict[str, list[bool]] = defaultdict(list)
    with open(build / "missed.txt", "w") as missed:
        for path, lines in sorted(read_counts(build).items()):
            folders[str(path.parent)] += lines.values()
            text = path.read_text().split("\n")
            missed.writelines(f"{path}:{n}: {text[n - 1].strip()}\n" for n in sorted(lines) if not lines[n])
    everything = [ran for folder in folders.values() for ran in folder]
    for name, folder in (*folders.items(), ("all", everything)):
        print(f"{name:20}{sum(folder) / len(folder):7.1%} of {len(folder):5} lines")
    print(f"The lines that never ran are in {missed.name}")
    return int(100 * sum(everything) < least * len(everything))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2])))
