"""Draw each workload's speed-up over its best peer: chart.py OUT.svg TIMES.json..., from `run.py --save`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def main(out, *saved):
    suites = [json.loads(Path(path).read_text()) for path in saved]
    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(suites), figsize=(5.5 * len(suites), 4.4), squeeze=False)
    for panel, times in zip(panels[0], suites):
        ours, rows = times.pop("tailrace"), []
        for name, own in ours.items():
            best, who = min((peer[name], who) for who, peer in times.items() if name in peer)
            rows.append((best / own, name, who))
        rows.sort()
        colours = ["#2a7ab0" if ratio >= 1 else "#c0392b" for ratio, _, _ in rows]
        bars = panel.barh([row[1] for row in rows], [row[0] - 1 for row in rows], left=1, color=colours)
        panel.bar_label(bars, [f"{ratio:.2f} ({who})" for ratio, _, who in rows], padding=3, fontsize=8)
        panel.set(xscale="log", xlim=(0.3, 4 * rows[-1][0]), xlabel="best peer's time / tailrace's time")
        panel.axvline(1, color="black", linewidth=0.8)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.spines[["top", "right"]].set_visible(False)
    figure.tight_layout()
    figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
