"""Renders the report as one self-contained HTML page."""

from datetime import UTC, datetime

import jinja2

from qtag.jobs.reporting.charts import draw_charts
from qtag.jobs.reporting.data import ReportData, collect_report_data
from qtag.jobs.storage.registry import Registry
from qtag.jobs.storage.store import Store
from qtag.model.runtime import files


def render_report(data: ReportData) -> str:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {
        "percent": lambda value: "–" if value is None else f"{value:.0%}",
        "figure": lambda value: "–" if value is None else f"{value:.3f}",
        "count": lambda value: "–" if value is None else f"{value:,.0f}",
    }
    return environment.get_template("report.html").render(
        **vars(data), charts=draw_charts(data), created_at=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    )


def save_report(store: Store, registry: Registry, output_file: str) -> None:
    files.write_bytes(output_file, render_report(collect_report_data(store, registry)).encode())
