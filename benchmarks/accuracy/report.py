"""Tabulate files of marks on the cases that all of them have, with 95% Wilson intervals."""

import argparse
from math import sqrt
from pathlib import Path

from cases import read_lines

Z = 1.96


def share(right: int, total: int) -> str:
    if not total:
        return "none"
    middle = (right + Z**2 / 2) / (total + Z**2)
    reach = Z * sqrt(right * (total - right) / total + Z**2 / 4) / (total + Z**2)
    return f"{right} ({right / total:.0%}; {abs(middle - reach) * 100:.0f} to {(middle + reach) * 100:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("marks", type=Path, nargs="+")
    runs = {file.stem: {line["id"]: line for line in read_lines(file)} for file in parser.parse_args().marks}
    first, *_ = runs.values()
    shared = [case for case in first if all(case in run for run in runs.values())]
    groups = {
        "where a tool fits": [case for case in shared if first[case]["tool_fits"]],
        "where none does": [case for case in shared if not first[case]["tool_fits"]],
        "in all": shared,
    }
    print("| Right, of |", " | ".join(runs), "|")
    print("|---" * (len(runs) + 1) + "|")
    for label, cases in groups.items():
        counts = [sum(run[case]["mark"] == "right" for case in cases) for run in runs.values()]
        print(f"| {len(cases)} {label} |", " | ".join(share(right, len(cases)) for right in counts), "|")


if __name__ == "__main__":
    main()
