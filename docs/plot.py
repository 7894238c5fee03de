"""Draws the plots from the tables in performance.md. It needs matplotlib."""

from itertools import takewhile
from pathlib import Path

from matplotlib import pyplot
from matplotlib.figure import Figure

HERE = Path(__file__).parent


def read_table(header: str) -> list[list[str]]:
    """The rows of the first table whose header starts so."""
    lines = (HERE / "performance.md").read_text("utf-8").split(header)[1].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in takewhile(bool, lines)]


def draw_over_floor() -> Figure:
    rows = read_table("| model | tokens | floor |")[:-1]  # the last is their mean
    models = dict.fromkeys(row[0] for row in rows)
    figure, panels = pyplot.subplots(1, len(models), figsize=(10, 3), sharey=True, layout="tight")
    for panel, model in zip(panels, models, strict=True):
        own = [row for row in rows if row[0] == model]
        for column, name in enumerate(["Opyard", "Humming", "Marlin"], 3):
            ratios = [float(row[column]) / float(row[2]) for row in own]
            panel.plot([row[1] for row in own], ratios, label=name)
        panel.set(title=model, xlabel="tokens", ylim=(1, 6.2))
    panels[0].set_ylabel("time / floor")
    panels[1].legend()
    return figure


def draw_whole_models() -> Figure:
    rows = [row for row in read_table("| model | task | Opyard | vLLM") if row[3]]
    tasks = dict.fromkeys(row[1] for row in rows)
    figure, panels = pyplot.subplots(1, len(tasks), figsize=(10, 3), layout="tight")
    bar_width = 0.4
    for panel, task in zip(panels, tasks, strict=True):
        own = [row for row in rows if row[1] == task]
        speeds = {
            "Opyard": [int(row[2]) for row in own],
            "vLLM": [max(int(row[3]), int(row[4])) for row in own],
        }
        for number, (name, heights) in enumerate(speeds.items()):
            places = [place + (number - 0.5) * bar_width for place in range(len(own))]
            panel.bar_label(panel.bar(places, heights, bar_width, label=name))
        panel.set_xticks(range(len(own)), [row[0] for row in own])
        panel.set(title=task)
        panel.margins(y=0.15)
    panels[0].set_ylabel("tokens/s on an H100")
    panels[-1].legend()
    return figure


pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": ""}
draw_over_floor().savefig(HERE / "over-floor.svg", metadata={"Date": None})
draw_whole_models().savefig(HERE / "whole-models.svg", metadata={"Date": None})
