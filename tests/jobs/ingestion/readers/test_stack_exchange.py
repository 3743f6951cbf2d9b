from qtag.jobs.ingestion.readers.base import RejectedRow


def test_malformed_rows_are_rejected_individually_and_entities_are_not_expanded(read_file, tmp_path):
    content = """<!DOCTYPE posts [<!ENTITY big "lol">]><posts><!-- <row Id="0" Title="commented" /> -->
      <row Id="1" Title="&big;" /><row Id="2" Title="control \x01" /><row Id="5" Title="truncated
      <row Id="3"
           Title='valid' PostTypeId="1"></row><row Id="4" PostTypeId="2" Body="an answer" /></posts>"""
    rows = read_file(tmp_path / "Posts.xml", content)
    outcomes = [row.reason if isinstance(row, RejectedRow) else row["title"] for row in rows]
    assert outcomes == ["unparsable XML", "control ", "unparsable XML", "valid"]
