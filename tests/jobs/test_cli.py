import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, get_error_message, run_qtag

from qtag.jobs.cli import COMMANDS, main
from qtag.schemas.settings import list_setting_names, load_settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tag", "--set", "top_k=3"], "unknown setting 'top_k'. Did you mean 'scoring.top_k'?"),
        (["tag", "--set", "scoring.top_k=0"], "scoring.top_k = 0 is not allowed"),
        (["tag", "--config", "absent.toml"], "Cannot read the settings in absent.toml"),
        (["ingest", "--questions", "absent.parquet"], "absent.parquet does not exist"),
        (["ingest", "--questions", "q.csv"], "no title column"),
        (["run", "--questions", "q.csv", "--model", "bert"], "no model named 'bert'"),
        (["suggest", "x"], "not a qtag store"),
        (["synth", "--output", "."], "will not overwrite"),
    ],
)
def test_bad_input_prints_one_message_and_creates_no_store(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("q.csv").write_text("id,votes\n1,2\n")
    assert main(arguments) == 2
    output = capsys.readouterr()
    assert message in output.err and len(output.err.splitlines()) == 1 and not output.out
    assert not Path("qtag-store").exists()


def test_missing_java_is_reported(tmp_path):
    (tmp_path / "q.csv").write_text("title\nx\n")
    process = run_qtag("ingest", "--questions", "q.csv", cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert "needs Java 25" in get_error_message(process)


def test_newer_store_format_is_refused(tmp_path, capsys):
    (tmp_path / "store.json").write_text('{"format_version": 99}')
    assert main(["models", "--store", str(tmp_path)]) == 2
    assert "Upgrade qtag" in capsys.readouterr().err


def test_parser_imports_no_third_party_package():
    code = "import sys; before = set(sys.modules); from qtag.jobs import cli, console; "
    code += "console.command.build_parser(cli.COMMANDS); "
    code += "print({name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'qtag'}\n"


def test_every_flat_file_is_a_command():
    names = {path.stem for path in (ROOT / "jobs").glob("*.py")} - {"__init__", "cli"}
    assert names == {command.name for command in COMMANDS}


def test_no_name_in_jobs_shadows_a_module_under_spark_submit():
    names = {path.stem for path in (ROOT / "jobs").iterdir()}
    assert not names & {*sys.stdlib_module_names, "delta", "pyspark", "torch", "qtag"}


def test_set_overrides_the_config_file(tmp_path):
    (tmp_path / "c.toml").write_text("seed = 3\n[scoring]\ntop_k = 2\nmin_score = 0.1\n", "utf-8-sig")
    assignments = ["scoring.top_k=4", "spark.conf.spark.executor.cores=2", "train.model=q-lda"]
    settings = load_settings(str(tmp_path / "c.toml"), assignments)
    assert (settings.seed, settings.scoring.top_k, settings.scoring.min_score) == (3, 4, 0.1)
    assert (settings.train.model, settings.spark.conf) == ("q-lda", {"spark.executor.cores": "2"})


def test_manual_lists_every_setting_and_command():
    documented = re.findall(r"^\| `([\w.]+)` \|", (ROOT / "docs/settings.md").read_text(), re.M)
    assert sorted(documented) == sorted(list_setting_names())
    assert all(f"| `{command.name}" in (ROOT / "docs/commands.md").read_text() for command in COMMANDS)
