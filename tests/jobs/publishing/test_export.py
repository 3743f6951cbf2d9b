import re
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
from support import ROOT, read_export

from qtag.schemas.tables import EXPORTS


def test_export_has_the_documented_tables(finished_run, site):
    store, result = finished_run.job.store.uri, finished_run.result
    for name, expected in EXPORTS.items():
        actual = pq.read_table(f"{result.tag.export}/{name}").schema
        assert (actual.names, actual.types) == (expected.names, expected.types)
    predictions = read_export(store, "predictions").sort_values("rank")
    assert predictions.groupby("question_id")["rank"].apply(tuple).tolist() == [(1, 2, 3, 4, 5)] * len(site.questions)
    assert predictions.score.between(0, 1).all() and 0 < predictions.accepted.mean() < 1
    assert len(read_export(store, "question_tags")) == result.prepare.statistics["labels"]


def test_documented_queries_run_on_the_export(finished_run):
    store, connection = finished_run.job.store, duckdb.connect()
    connection.execute(Path(store.views_file).read_text())
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/analysts.md").read_text(), re.S)
    by_month, rolled_up, disagreements = (connection.sql(query).df() for query in queries)
    accepted = read_export(store.uri, "predictions").query("accepted")
    assert by_month.month.nunique() == 12
    assert rolled_up.questions.max() == accepted.question_id.nunique(), "the root counts each question once"
    assert 0 < disagreements.disagreement.max() <= 1
