import pytest

from qtag.schemas.errors import QtagError
from qtag.schemas.settings import load_settings


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("CANARY", "A --set argument has no value"),
        ("CANARY==", "A --set argument has no value"),
        ("scoring.top_k", "--set scoring.top_k has no value"),
        ("spark.conf.fs.s3a.secret.key CANARY", "--set spark.conf has no value"),
        ("spark.conf.fs.s3a.secret.key:CANARY=", "--set spark.conf has no value"),
        ("mlflow_uri:https://user:CANARY@host?a=1", "--set mlflow_uri has no value"),
        ("spark.cnof.fs.s3a.secret.key=CANARY", "unknown setting 'spark.cnof'. Did you mean 'spark.conf'?"),
        ("mlflow_url=https://user:CANARY@host", "Did you mean 'mlflow_uri'?"),
        ('spark.conf.fs.s3a.secret.key=["CANARY"]', "the value of spark.conf.fs.s3a.secret.key is not allowed"),
        ("spark.conf=key=CANARY", "the value of spark.conf is not allowed"),
        ("spark=key=CANARY", "the value of spark is not allowed"),
        ("spark.repositories=https://user:CANARY@host", "the value of spark.repositories is not allowed"),
        ('mlflow_uri=["https://user:CANARY@host"]', "the value of mlflow_uri is not allowed"),
        ("scoring.top_k=many", "scoring.top_k = 'many' is not allowed"),
        ("spark.driver_memory=[4]", "spark.driver_memory = [4] is not allowed"),
    ],
)
def test_invalid_assignment_quotes_only_ordinary_values(assignment, expected):
    with pytest.raises(QtagError) as raised:
        load_settings(None, [assignment])
    assert expected in str(raised.value) and "CANARY" not in str(raised.value)


@pytest.mark.parametrize("line", ['spark.hadoop.fs.s3a.secret.key = "CANARY"', '"secret.key" = CANARY'])
def test_invalid_config_file_is_not_quoted(line, tmp_path):
    (tmp_path / "qtag.toml").write_text(f"[spark.conf]\n{line}\n")
    with pytest.raises(QtagError, match=r"qtag\.toml") as raised:
        load_settings(str(tmp_path / "qtag.toml"))
    assert "CANARY" not in str(raised.value)


def test_assignment_passed_to_config_is_not_quoted():
    with pytest.raises(QtagError, match="with --set") as raised:
        load_settings("spark.conf.secret.key=CANARY")
    assert "CANARY" not in str(raised.value)


def test_value_may_contain_separators():
    assert load_settings(None, ["spark.conf.secret.key=a b:c=="]).spark.conf == {"secret.key": "a b:c=="}
