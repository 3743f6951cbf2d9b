"""The commands, and the Spark and storage code behind them."""

from os import PathLike, fspath

lazy from pyspark.sql import DataFrame

lazy from qtag.jobs.spark.udf import add_suggestions


def tag_questions(
    questions: DataFrame,
    model_path: str | PathLike[str],
    title: str = "title",
    description: str | None = None,
    output: str = "tags",
) -> DataFrame:
    """Add a column that lists `tag_id`, `tag_name`, `score` and `accepted`, best first.

    `model_path` is a model directory or a store. A column named `description` is read unless another is given.
    """
    return add_suggestions(questions, fspath(model_path), title, description, output)
