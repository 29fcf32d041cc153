"""Measures the trajectory error at several uplink budgets, as a table and a plot.

python -m benchmarks.budget RECORDING... --plot docs/budget.svg
"""

import argparse
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.runs import run, total
from benchmarks.tables import print_table

BUDGETS = (500, 750, 1000, 1500, 4000, 8000)


def plot(rates: list[float], joint_m: list[float], alone_m: list[float], path: Path) -> None:
    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(rates, joint_m, "o-", label="Joint, where the robots share one map")
    axes.plot(rates, alone_m, "s--", label="Each robot alone, on average")
    axes.set(xlabel="Uplink per robot, B/s", ylabel="ATE, m", xlim=0, ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", metavar="RECORDING")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    options = parser.parse_args()
    rates, joint_m, alone_m, rows = [], [], [], []
    for budget in BUDGETS:
        with tempfile.TemporaryDirectory() as folder:
            summary = run([*options.recordings, f"--max-uplink-bytes-per-s={budget}"], Path(folder))
        maps, duration_s = len(summary["maps"]), total(summary, "duration_s")
        rates.append(total(summary, "uplink_bytes") / duration_s)
        joint_m.append(summary["joint_ate_m"][0] if maps == 1 else float("nan"))
        alone_m.append(total(summary, "ate_m") / len(summary["robots"]))
        traffic = f"{rates[-1]:.0f}", f"{total(summary, 'keyframes') / duration_s:.1f}"
        errors = f"{joint_m[-1]:.3f}" if maps == 1 else "", f"{alone_m[-1]:.3f}"
        rows.append([budget, *traffic, maps, *errors])
    headings = ["Budget, B/s", "Sent, B/s", "Keyframes/s", "Maps", "Joint ATE, m", "ATE alone, m"]
    print_table(headings, rows)
    if options.plot:
        plot(rates, joint_m, alone_m, options.plot)


if __name__ == "__main__":
    main()
