"""Finds the labels that a moderator should check: doubtful ones, and missing ones."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

DOUBTED_BELOW_SCORE = 0.02
MISSING_FROM_SCORE = 0.8


def build_review_questions(predictions: DataFrame, question_tags: DataFrame, verdicts: DataFrame) -> DataFrame:
    """Return the `review_questions` rows. A finding disappears once the label changes or gets a verdict."""

    def explode_scores(ids_column: str, scores_column: str, finding: str) -> DataFrame:
        labelled = predictions.where(F.size("label_ids") > 0)
        rows = labelled.select("*", F.posexplode(scores_column).alias("index", "score"))
        return rows.withColumns({"tag_id": F.col(ids_column)[F.col("index")], "finding": F.lit(finding)})

    doubted = explode_scores("label_ids", "label_scores", "doubted").where(F.col("score") < DOUBTED_BELOW_SCORE)
    missing = explode_scores("predicted_ids", "scores", "missing").where(
        (F.col("score") >= MISSING_FROM_SCORE) & ~F.array_contains("label_ids", F.col("tag_id"))
    )
    key = ["question_id", "tag_id"]
    decided = verdicts.select("question_id", F.explode(F.concat("accepted_ids", "rejected_ids")).alias("tag_id"))
    rows = doubted.unionByName(missing).join(question_tags, key, "left").join(decided, key, "left_anti")
    return rows.where(
        F.when(F.col("finding") == "doubted", F.col("source") == "user").otherwise(F.col("source").isNull())
    )
