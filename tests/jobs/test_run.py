from qtag.jobs.cli import main


def test_summary_shows_metrics_examples_and_paths(finished_run):
    text = finished_run.result.format_text()
    assert all(part in text for part in ("F_rank", "users:", finished_run.result.tag.export, "report.html"))


def test_run_without_labels_is_refused(spark, tmp_path, capsys):
    (tmp_path / "q.csv").write_text("title\nx\n")
    assert main(["run", "--questions", str(tmp_path / "q.csv"), "--store", str(tmp_path / "store")]) == 2
    assert "0 labelled training questions" in capsys.readouterr().err
