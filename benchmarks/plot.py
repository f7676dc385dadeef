"""Draw the plots of docs/figures.md from the output of run.py.

python benchmarks/run.py DATA | tee run.md; python benchmarks/plot.py run.md docs
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def parse_first_table(text, section):
    """Return the header and the rows of the section's first table."""
    lines = text.partition(f"## {section}\n\n")[2].partition("\n\n")[0].splitlines()
    header, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return header, rows


def save_dot_plot(path, row_names, series, x_label):
    figure = Figure(figsize=(8, 0.24 * len(row_names) + 1.1), constrained_layout=True)
    axes = figure.subplots()
    for (label, values), marker in zip(series.items(), "osx", strict=False):
        axes.plot(np.array(values, float), row_names, marker, label=label, fillstyle="none")
    axes.set(xlabel=x_label, xlim=0, ylim=(len(row_names) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    axes.legend(ncol=3, loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=110)


def main(input_path, output_directory):
    text = Path(input_path).read_text()
    names, means, medians, ecc_means, _ = zip(*parse_first_table(text, "speed")[1], strict=True)
    series = {"pixtrack, mean": means, "pixtrack, median": medians, "OpenCV ECC, mean": ecc_means}
    save_dot_plot(f"{output_directory}/speed.png", names, series, "ms per frame")
    header, rows = parse_first_table(text, "footage")
    names, *columns = zip(*sorted(rows, key=lambda row: row[1], reverse=True), strict=True)
    scores = dict(zip(header[1:], columns, strict=True))
    series = {tracker: scores[tracker] for tracker in ("sstm", "fused", "CSRT")}
    save_dot_plot(f"{output_directory}/footage.png", names, series, "AUC")


if __name__ == "__main__":
    main(*sys.argv[1:])
