"""Runs the recipe in docs/monitoring.md on a night whose labels were shuffled."""

import json
import re
import shlex
from datetime import date
from pathlib import Path
from string import Template

import pyarrow.parquet as pq
from job_support import ingest_rows, override_settings
from support import ROOT, write_jsonl

from qtag.jobs.cli import COMMANDS
from qtag.jobs.console.command import run_command_line
from qtag.jobs.report import write_report
from qtag.jobs.tag import tag
from qtag.model.synthetic.site import SyntheticSite

NIGHT = date(2030, 1, 2)


def test_recipe_clears_an_accuracy_alarm(live_job, tmp_path, capsys):
    store = live_job.store
    rows = SyntheticSite(30, "mixed", seed=1).generate_block(1, 80).select(["title", "description", "tag_ids"])
    rows = [row | {"question_id": f"new-{index}"} for index, row in enumerate(rows.to_pylist())]
    ingest_rows(live_job, [row | {"tag_ids": rows[index - 1]["tag_ids"]} for index, row in enumerate(rows)])
    override_settings(live_job, scoring__target_precision=0.8, scoring__max_accepted=1)
    tagged = tag(live_job, NIGHT)
    assert (
        0.8 <= tagged.precision_interval[0] < tagged.expected_precision and "expected precision" in tagged.format_text()
    )
    variables = {"STORE": store.uri, "NIGHT": NIGHT, "CORRECTED_FILE": write_jsonl(tmp_path / "corrected.jsonl", rows)}
    section = (ROOT / "docs/monitoring.md").read_text().partition("### Answer an alarm")[2].partition("\n## ")[0]
    diagnosis, remedy = re.findall(r"```sh\n(.*?)```", section, re.S)

    def run_commands(script):
        for line in script.splitlines():
            assert run_command_line(COMMANDS, shlex.split(Template(line).substitute(variables))[1:]) == 0
        return json.loads(Path(store.get_alarms_file(NIGHT)).read_text())

    night = run_commands(diagnosis)
    assert capsys.readouterr().out.startswith("ALARM (accuracy): F_rank is")
    assert [alarm["kind"] for alarm in night["alarms"]] == ["accuracy"]
    assert pq.read_table(store.nightly_metrics)["alarms"].to_pylist() == [night["alarms"]]
    assert 'id="alarms"' in Path(write_report(live_job).report).read_text()

    night = run_commands(remedy)
    assert (night["alarms"], night["notes"], night["questions"]) == ([], [], 80) and night["precision"] >= 0.8
    assert night["accepted_tags"] == round(80 * night["coverage"]), "the live scoring.max_accepted applies"
    assert 'id="alarms"' not in Path(store.report_file).read_text()
