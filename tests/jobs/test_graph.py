from qtag.jobs.graph import describe_graph, induce_graph
from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs


def test_induced_graph_can_be_ingested(live_job, job, tmp_path):
    induced = induce_graph(live_job, str(tmp_path / "parents.csv"))
    ingest(job, Inputs(tags=[induced.file]))
    assert describe_graph(job).statistics["edges"] == induced.edges > 0
