"""The report's charts, as inline SVG. No user's text is drawn, so no font needs to be embedded."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from qtag.jobs.reporting.data import ReportData

Rows = list[dict[str, Any]]
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": "cycler(color=['#1f5fbf', '#d9770a', '#2e8b57'])",
    "legend.edgecolor": "none",
    "legend.framealpha": 0.9,
}


class _Charts(dict[str, str]):
    @contextmanager
    def add_chart(self, name: str, x_label: str, y_label: str, percent_axes: str = "") -> Iterator[Axes]:
        """Yield axes to draw on, and then store their SVG under `name`."""
        figure = Figure((4.3, 2.7))
        figure.subplots_adjust(0.17, 0.18, 0.96, 0.95)
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        yield axes
        for axis in percent_axes:
            getattr(axes, f"{axis}axis").set_major_formatter(PercentFormatter(1, None))
        if axes.get_legend_handles_labels()[1]:
            axes.legend()
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        self[name] = svg.getvalue()[svg.getvalue().index("<svg") :]


def _get_column(rows: Rows, key: str) -> list[float]:
    return [np.nan if row.get(key) is None else row[key] for row in rows]


def _draw_accuracy(charts: _Charts, test: dict[str, Any]) -> None:
    score_bins = [
        score_bin for score_bin in test["reliability"] if score_bin["predictions"] >= 10
    ]  # fewer would plot noise
    with charts.add_chart("calibration", "score", "tags that were right", "xy") as axes:
        axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
        axes.plot(
            _get_column(score_bins, "mean_score"),
            _get_column(score_bins, "right"),
            "o-",
            markersize=3,
            label="measured",
        )
    with charts.add_chart("coverage", "lowest score kept", "", "xy") as axes:
        axes.plot(_get_column(score_bins, "from"), _get_column(score_bins, "precision"), label="tags that are right")
        axes.plot(_get_column(score_bins, "from"), _get_column(score_bins, "coverage"), label="questions with a tag")
        if test["threshold"] is not None:
            axes.axvline(test["threshold"], color="grey", linestyle=":", label="accepted from here")
        axes.set_ylim(0, 1.02)
    for dimension, label in (("frequency", "training questions with the tag"), ("depth", "depth of the tag")):
        rows = [row for row in test["slices"] if row["by"] == dimension]
        with charts.add_chart(dimension, label, "users' tags found in the top 5", "y") as axes:
            bars = axes.bar([row["slice"] for row in rows], _get_column(rows, "recall"), width=0.6)
            axes.bar_label(bars, [f"n={row['labels']:,}" for row in rows], fontsize=8)
            axes.set(ylim=(0, 1.08), xlim=(-0.7, max(len(rows), 3) - 0.3))


def _draw_data_statistics(charts: _Charts, statistics: dict[str, Any]) -> None:
    for key, x_label, y_label in (
        ("questions_by_tag_count", "tags on a question", "questions"),
        ("tags_by_name_words", "words in a tag's name", "tags"),
    ):
        with charts.add_chart(key, x_label, y_label) as axes:
            axes.bar(*zip(*statistics[key], strict=True))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    with charts.add_chart("tags_by_uses", "tags, most used first", "questions with the tag") as axes:
        label_counts = np.repeat(*np.array(statistics["tags_by_uses"]).T)[::-1]
        label_counts = label_counts[label_counts > 0]
        ranks = np.unique(np.geomspace(1, max(len(label_counts), 1), 200).astype(int))[: len(label_counts)]
        axes.loglog(ranks, label_counts[ranks - 1])


def _draw_nights(charts: _Charts, nights: Rows) -> None:
    dates = _get_column(nights, "date")
    lines = {
        "history": {
            "p_at_1": "first tag right",
            "recall": "users' tags in the top 5",
            "precision": "accepted tags right",
        },
        "drift": {"unknown_word_rate": "unknown words", "share_without_tags": "questions without tags"},
        "scores": {"top_score_p90": "90th percentile", "top_score_p50": "median", "top_score_p10": "10th percentile"},
    }
    for name, labels in lines.items():
        with charts.add_chart(name, "", "", "y") as axes:
            for key, label in labels.items():
                # Unclipped, so that a night at 0 is visible on the axis. A night without a figure is a gap.
                axes.plot(dates, _get_column(nights, key), "o-", markersize=3, label=label, clip_on=False)
            axes.set_ylim(bottom=0)
            first, last = date2num([nights[0]["date"], nights[-1]["date"]])
            axes.set_xlim(first - 2, last + 2)
            axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def draw_charts(data: ReportData) -> dict[str, str]:
    """Return the SVG of each chart that the data supports, by name."""
    charts, test, statistics, histories, nights = _Charts(), data.test, data.statistics, data.histories, data.nights
    with matplotlib.rc_context(_STYLE):
        if test:
            _draw_accuracy(charts, test)
        if statistics and statistics.get("labels"):
            _draw_data_statistics(charts, statistics)
        for key, label in (("loss", "training loss"), ("f_rank", "validation F_rank")) if histories else ():
            with charts.add_chart(key, "epoch", label) as axes:
                for model_name, history in histories.items():
                    axes.plot(
                        _get_column(history, "epoch"), _get_column(history, key), "o-", markersize=3, label=model_name
                    )
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if nights:
            _draw_nights(charts, nights)
    return charts
