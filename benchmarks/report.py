"""Turns results into the tables and the chart of docs/benchmarks.md."""

import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.pyplot as plt

Results = list[dict[str, Any]]
OURS = "nearkin"
COLOURS = {"scikit-learn": "#c9c9c9", "intelex": "#9db4cc", "FAISS": "#5d7fa3", OURS: "#d9642c"}


def speedup(result: dict[str, Any]) -> float:
    seconds = result["seconds"]
    return min(value for name, value in seconds.items() if name != OURS) / seconds[OURS]


def _cell(result: dict[str, Any], name: str) -> str:
    if name not in result["seconds"]:
        return ""
    milliseconds, right = result["seconds"][name] * 1e3, result["right"][name]
    text = f"{milliseconds:,.0f}" if milliseconds >= 100 else f"{milliseconds:.3g}"
    return text if right == 1 else f"{text} ({right:.0%} right)"


def table(results: Results) -> str:
    names = [*dict.fromkeys(name for result in results for name in result["seconds"] if name != OURS), OURS]
    lines = [["milliseconds", *names, "speed-up"]]
    lines += [[r["name"], *(_cell(r, name) for name in names), f"{speedup(r):.1f}x"] for r in results]
    if len(results) > 1:
        lines.append(
            ["geometric mean", *[""] * len(names), f"**{geometric_mean(map(speedup, results)):.1f}x**"]
        )
    return grid(lines)


def grid(lines: list[list[str]]) -> str:
    """The first line is the header."""
    rule = ["---"] + ["---:"] * (len(lines[0]) - 1)
    return "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], rule, *lines[1:]])


def figures(measured: dict[str, str]) -> str:
    return "\n".join(["| | measured |", "| --- | --- |", *(f"| {a} | {b} |" for a, b in measured.items())])


def replace_section(page: Path, name: str, text: str) -> None:
    """Put `text` between the page's `<!-- name -->` and `<!-- /name -->` marks."""
    marks = re.compile(f"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    updated, found = marks.subn(lambda match: f"{match[1]}{text}\n{match[2]}", page.read_text())
    if not found:
        raise LookupError(f"{page} has no marks for {name!r}")
    page.write_text(updated)


def chart(results: Results, title: str, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": OURS})
    figure, axes = plt.subplots(figsize=(8, 0.55 * len(results) + 1.2), layout="constrained")
    names = [name for name in COLOURS if name in results[0]["seconds"]]
    for place, name in enumerate(names):
        speeds = [speedup(r) * r["seconds"][OURS] / r["seconds"][name] for r in results]
        heights = [row + (place - (len(names) - 1) / 2) / 5 for row in range(len(results))]
        bars = axes.barh(heights, speeds, 0.2, color=COLOURS[name], label=name)
        if name == OURS:
            axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.set_yticks(range(len(results)), [r["name"] for r in results])
    axes.invert_yaxis()
    axes.set(title=title, xlabel="speed relative to the fastest peer (longer is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(names), frameon=False)
    figure.savefig(path, metadata={"Date": None})
