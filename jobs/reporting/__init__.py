"""The HTML report: its data, charts and template."""
