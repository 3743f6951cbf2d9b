from qtag.jobs.compare import compare


def test_compare_resumes_and_keeps_no_model(live_job, monkeypatch):
    arguments = {"models": ["l-lda"], "sweep": ["lda.eta=0.01,0.1"], "seeds": 2}
    tables = compare(live_job, **arguments).tables
    assert [row["Model"] for row in tables["Sweep of lda.eta"]] == ["l-lda lda.eta=0.01", "l-lda lda.eta=0.1"]
    assert tables["Models"][1]["F_rank s.d."] > 0 and len(live_job.store.list_model_versions()) == 1
    monkeypatch.delattr("qtag.jobs.compare.fit_trial")
    assert compare(live_job, **arguments).tables == tables
