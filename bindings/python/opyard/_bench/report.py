"""A benchmark's results, printed as a table or as JSON."""

import json
import statistics
from dataclasses import asdict, dataclass, field

Figures = dict[str, str | int | float]


@dataclass
class Report:
    setting: Figures
    rows: list[Figures] = field(default_factory=list)
    summary: Figures = field(default_factory=dict)

    def summarize(self, by: str = "") -> None:
        """Adds each ratio's geometric mean to the summary, and the minimum of each `vs_` ratio.

        If `by` names a column, the rows are grouped by its value.
        """
        columns: dict[tuple[str, str], list[float]] = {}
        for row in self.rows:
            for key in filter(lambda key: key.startswith(("vs_", "over_")), row):
                columns.setdefault((f"{row[by]}: " if by else "", key), []).append(float(row[key]))
        for (group, key), ratios in columns.items():
            self.summary[f"{group}geometric_mean_{key}"] = statistics.geometric_mean(ratios)
            if key.startswith("vs_"):
                self.summary[f"{group}least_{key}"] = min(ratios)

    def json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def table(self) -> str:
        columns = list(dict.fromkeys(key for row in self.rows for key in row))
        cells = [columns, *([_text(row.get(key, "")) for key in columns] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = (
            "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
            for first, *rest in cells
        )
        return "\n".join([*_list(self.setting), "", *table, "", *_list(self.summary)]).rstrip()


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def _list(figures: Figures) -> list[str]:
    return [f"{name}: {_text(value)}" for name, value in figures.items()]
