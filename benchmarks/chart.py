"""Draws docs/speed.svg from the table in docs/performance.md.  python -m benchmarks.chart"""

from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.models import MODELS

DOCS = Path(__file__).resolve().parent.parent / "docs"


def main() -> None:
    blocks = (DOCS / "performance.md").read_text().split("\n\n")
    table = next(block for block in blocks if "| Speed-up |" in block)
    header, *rows = ([cell.strip() for cell in x.split("|")[1:-1]] for x in table.splitlines())
    ratios = {(row[0], row[1]): row[header.index("Speed-up")] for row in rows}
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    for shift, threads, colour in ((-0.2, "1", "#e08a1e"), (0.2, "2", "#2f6f9e")):
        values = [float(ratios[name, threads]) for name in MODELS]
        places = [number + shift for number in range(len(MODELS))]
        label = f"{threads} thread{'s' * (threads != '1')}"
        axes.bar_label(axes.barh(places, values, 0.38, color=colour, label=label), fmt=" %.2f")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(MODELS)), list(MODELS))
    axes.set_xlabel("Speed-up over the faster of ONNX Runtime and OpenVINO")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
