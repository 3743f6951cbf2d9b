import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

from job_support import ingest_rows, read_accepted_pairs
from support import ROOT, read_export

from qtag.jobs.prepare import prepare
from qtag.jobs.tag import tag

RECIPE = re.search(r"```python\n(.*?)```", (ROOT / "docs/write-back.md").read_text(), re.S)[1]


def test_recipe_keeps_a_site_in_step_through_missed_nights(live_job, finished_run, site, tmp_path):
    job, store = live_job, live_job.store
    (tmp_path / "qtag-store").symlink_to(store.uri)
    user_pairs = {(row["question_id"], tag_id) for row in site.questions.to_pylist() for tag_id in row["tag_ids"]}

    def run_recipe():
        subprocess.run([sys.executable, "-c", RECIPE], cwd=tmp_path, check=True)
        pairs = {
            source: set(database.execute("SELECT question_id, tag_id FROM post_tags WHERE source = ?", [source]))
            for source in ("user", "model")
        }
        assert pairs == {"user": user_pairs, "model": read_accepted_pairs(store.uri) - user_pairs}
        return pairs["model"]

    with closing(sqlite3.connect(tmp_path / "site.db", autocommit=True)) as database:
        database.execute("CREATE TABLE post_tags (question_id, tag_id, source, PRIMARY KEY (question_id, tag_id))")
        database.executemany("INSERT INTO post_tags VALUES (?, ?, 'user')", user_pairs)
        pushed = run_recipe()
        # The site's next file has the pushed tags among the users' own.
        tags_by_question = database.execute("SELECT question_id, group_concat(tag_id) FROM post_tags GROUP BY 1")
        ingest_rows(job, [{"id": question_id, "tags": tags.split(",")} for question_id, tags in tags_by_question])
        assert prepare(job).statistics["labels"] == finished_run.result.prepare.statistics["labels"]

        for night, (question_id, tag_id) in enumerate(sorted(pushed)[:3]):
            verdict = {"question_id": question_id, "tag_id": tag_id, "verdict": "reject"}
            ingest_rows(job, [{"id": f"night{night}", "title": "Which camera?"}], feedback=[verdict])
            export_directory = tag(job).export
            if night == 1:  # after one missed night
                assert len(pushed - run_recipe()) == 2
                applied_directory = export_directory
        assert len(read_export(store.uri, "question_tags").query("source == 'model'")) == len(pushed) - 3
        # The export that the site needs next has expired.
        ingest_rows(job, [{"id": "night0", "deleted": True}])
        tag(job)
        for directory in (applied_directory, export_directory):
            shutil.rmtree(directory)
        assert len(pushed - run_recipe()) == 3
