import pytest

from qtag.jobs.cli import main


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["tag", "--sett", "spark.conf.secret.key=canary"], "unrecognized arguments: --sett ***"),
        (["tag", "--conf=secret.key=canary"], "unrecognized arguments: --conf."),
        (["tag", "--set", "spark.conf.secret.key", "canary"], "unrecognized arguments: ***"),
        (["tag", "-pcanary"], "unrecognized arguments: ***"),
        (["--set", "spark.conf.secret.key=canary", "tag"], "must be a command, not --set"),
        (["tagg"], "invalid choice: 'tagg'"),
        (["tag", "--date", "yesterday"], "'yesterday' is not a date"),
    ],
)
def test_usage_error_never_quotes_the_value_of_an_unknown_flag(arguments, expected, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    message = capsys.readouterr().err
    assert expected in message and "canary" not in message and len(message.splitlines()) == 1
