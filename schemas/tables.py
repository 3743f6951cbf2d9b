"""The Arrow schema of each table. Spark's schemas are derived from these."""

import pyarrow as pa

_STRING = pa.string()
_STRING_LIST = pa.list_(_STRING)
_TIMESTAMP = pa.timestamp("us", "UTC")

SPLITS = ("train", "validation", "test")

# Limits on input, far above any real site's.
MAX_FIELD_CHARS = 1_000_000
MAX_TAGS_PER_QUESTION = 1_000
MAX_GRAPH_DEPTH = 200

QUESTIONS = pa.schema(
    {
        "question_id": _STRING,
        "title": _STRING,
        "description": _STRING,
        "tag_ids": _STRING_LIST,  # stored labels: `Catalogue.resolve_label_ids` gives their tags
        "created_at": _TIMESTAMP,
        "updated_at": _TIMESTAMP,
        "deleted": pa.bool_(),
        "split": _STRING,
        "text_hash": pa.int64(),
        "model_tag_ids": _STRING_LIST,  # those of `tag_ids` that qtag published, and the site sent back
        "erased": pa.bool_(),  # a tombstone that no later row, snapshot or undo reverses
    }
)

# The stored rows that the last ingest replaced. A question that it added has only its id.
UNDO = pa.schema([*QUESTIONS, ("existed", pa.bool_())])

VERDICTS = ("accept", "reject")
# Append-only. `tag_id` is a stored label, and the latest verdict on a question and tag applies.
FEEDBACK = pa.schema(
    {"question_id": _STRING, "tag_id": _STRING, "verdict": _STRING, "updated_at": _TIMESTAMP, "ingest_id": _STRING}
)

# The date on which each question was first tagged.
ARRIVALS = pa.schema({"date": pa.date32(), "question_id": _STRING})

# Each tag that an export told the site to add to a question that lacked it.
PUSHED_TAGS = pa.schema({"question_id": _STRING, "tag_id": _STRING})

# The split of each labelled question when a dataset was prepared. Format 1 has only `key`, and no test questions.
SEEN_KEYS = pa.schema({"key": pa.int64(), "split": _STRING, "text_key": pa.int64()})

TAGS = pa.schema(
    {
        "tag_id": _STRING,
        "name": _STRING,
        "description": _STRING,
        "parent_ids": _STRING_LIST,
        "aliases": _STRING_LIST,
        "retired": pa.bool_(),
        "merged_into": _STRING,
        "former_names": _STRING_LIST,
    }
)

REJECTS = pa.schema({"source": _STRING, "reason": _STRING, "row": _STRING, "ingested_at": _TIMESTAMP})

# The columns that the UDF adds to a question.
SCORED = pa.schema(
    {
        "predicted_ids": _STRING_LIST,
        "scores": pa.list_(pa.float32()),
        "skip_reason": _STRING,
        "words": pa.int32(),
        "unknown_words": pa.int32(),
        # The question's labels when it was scored, and the model's score for each: null where it cannot score one.
        "label_ids": _STRING_LIST,
        "label_scores": pa.list_(pa.float32()),
    }
)

# One row contains all of a question's tags, so they are replaced atomically.
PREDICTIONS = pa.schema(
    {
        "question_id": _STRING,
        "text_hash": pa.int64(),
        "scoring_key": _STRING,
        "model_version": _STRING,
        "tagged_on": pa.date32(),
        **{field.name: field.type for field in SCORED},
    }
)

# Labels are packed int32 indices, because Petastorm cannot read variable-length lists.
EXAMPLES = pa.schema(
    {
        "key": pa.int64(),
        "text": _STRING,
        "title_tokens": _STRING,
        "description_tokens": _STRING,
        "labels": pa.binary(),
        "given_labels": pa.binary(),
    }
)

VOCABULARY = pa.schema({"word": _STRING, "count": pa.int64()})

METRIC_NAMES = (
    "f_rank",
    "precision_rank",
    "recall",
    "p_at_1",
    "p_at_5",
    "p_at_10",
    "ndcg_at_5",
    "micro_f1",
    "macro_f1",
    "calibration_error",
)
DRIFT_NAMES = ("unknown_word_rate", "share_without_tags", "top_score_p10", "top_score_p50", "top_score_p90")

METRICS = pa.schema(
    {
        "date": pa.date32(),
        "model_version": _STRING,
        "questions": pa.int64(),
        **dict.fromkeys(METRIC_NAMES + DRIFT_NAMES, pa.float64()),
        "new_questions": pa.int64(),
        "f_rank_interval": pa.list_(pa.float64()),
        "accepted_tags": pa.int64(),
        "precision": pa.float64(),
        "coverage": pa.float64(),
        "alarms": pa.list_(pa.struct({"kind": _STRING, "message": _STRING})),
    }
)

TAG_METRICS = pa.schema(
    {
        "tag_id": _STRING,
        "name": _STRING,
        "training_questions": pa.int64(),
        "depth": pa.int32(),
        "is_leaf": pa.bool_(),
        "labels": pa.int64(),
        "hits_at_5": pa.int64(),
        "accepted": pa.int64(),
        "accepted_hits": pa.int64(),
        "precision": pa.float64(),
        "recall": pa.float64(),
        "f1": pa.float64(),
    }
)

ATTENTION = pa.schema({"tag_id": _STRING, "source_id": _STRING, "weight": pa.float32()})

TOP_WORDS = pa.schema({"tag_id": _STRING, "words": _STRING_LIST})

EXPORTS = {
    "predictions": pa.schema(
        {
            "question_id": _STRING,
            "rank": pa.int32(),
            "tag_id": _STRING,
            "tag_name": _STRING,
            "score": pa.float32(),
            "accepted": pa.bool_(),
            "model_version": _STRING,
            "tagged_on": pa.date32(),
        }
    ),
    "questions": pa.schema(
        {"question_id": _STRING, "title": _STRING, "created_at": _TIMESTAMP, "status": _STRING, "split": _STRING}
    ),
    "question_tags": pa.schema({"question_id": _STRING, "tag_id": _STRING, "source": _STRING}),
    "changes": pa.schema({"question_id": _STRING, "tag_id": _STRING, "action": _STRING}),
    "tags": pa.schema([*TAGS, ("depth", pa.int32()), ("is_leaf", pa.bool_())]),
    "tag_edges": pa.schema({"parent_id": _STRING, "child_id": _STRING}),
    "tag_ancestors": pa.schema({"tag_id": _STRING, "ancestor_id": _STRING, "distance": pa.int32()}),
    "review_questions": pa.schema(
        {"question_id": _STRING, "tag_id": _STRING, "finding": _STRING, "score": pa.float32()}
    ),
    "review_tags": pa.schema(
        {"tag_id": _STRING, "other_tag_id": _STRING, "reason": _STRING, "similarity": pa.float32()}
    ),
}
