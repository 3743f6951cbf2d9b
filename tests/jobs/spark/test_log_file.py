import pytest

from qtag.jobs.spark.log_file import SparkLog


@pytest.mark.parametrize(
    "url",
    [
        "jdbc:postgresql://host/site?user=qtag&password=CANARY&ssl=true",
        "jdbc:mysql://qtag:CANARY@host/site",
        "jdbc:oracle:thin:qtag/CANARY@host:1521:site",
        "jdbc:sqlserver://host;password={a CANARY};encrypt=true",
    ],
)
def test_jdbc_url_and_its_password_are_redacted(url):
    spark_log = SparkLog()
    spark_log.register_embedded_secrets([f"--questions={url}"])
    password = "{a CANARY}" if "{" in url else "CANARY"
    expected = f"No driver for {':'.join(url.split(':')[:2])} with ***"
    assert spark_log.redact_secrets(f"No driver for {url} with {password}") == expected


def test_kept_log_has_no_secret_from_the_conf(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    spark_log = SparkLog()
    spark_log.register_conf_secrets(
        {"spark.hadoop.fs.s3a.access.key": "KEY1", "spark.authenticate.secret": "KEY2", "spark.executor.memory": "8g"}
    )
    spark_log.create_file().write_text("KEY1 8g https://user:KEY3@mirror/maven\n")
    path = spark_log.keep_file("trace KEY2\n")
    assert path.read_text() == "*** 8g https://***@mirror/maven\ntrace ***\n"
    assert path.stat().st_mode & 0o777 == 0o600
