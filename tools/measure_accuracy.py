"""Print the worst error of each vector routine against mpmath, as in docs/accuracy.md.

python tools/measure_accuracy.py [points per routine] [routine ...]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from accuracy import ROUTINES, TARGETS, Compiled

SEED = 1


def main(total: int, names: list[str]) -> None:
    kernels = {label: Compiled(target) for label, target in TARGETS.items()}
    print("| Routine | Bound |", " | ".join(kernels), "| Worst at |")
    print("|---" * (len(kernels) + 3) + "|")
    for name in names or ROUTINES:
        routine = ROUTINES[name]
        per_thousand = routine.points(1000, SEED).shape[1]
        points = routine.points(total * 1000 // per_thousand, SEED)
        truth = routine.truth(points)
        errors = [routine.errors(kernel(name, points), truth) for kernel in kernels.values()]
        worst = points[:, max(errors, key=lambda row: row.max()).argmax()]
        cells = [format(row.max(), ".2f" if routine.in_ulp else ".1e") for row in errors]
        bound = f"{routine.bound:g}" + " ULP" * routine.in_ulp
        print(f"| `{name}` | {bound} | {' | '.join(cells)} | {', '.join(map(repr, worst.tolist()))} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000, sys.argv[2:])
