"""Evaluation results by tag, by slice of tags and by score, and the attention weights of a model."""

from typing import Any

import numpy as np
import pyarrow as pa

from qtag.model.data.feature_context import FeatureContext
from qtag.model.evaluation.metrics import SCORE_BIN_COUNT, MetricAccumulator, safe_divide
from qtag.model.taggers.base import Tagger
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.tables import ATTENTION, TAG_METRICS

_FREQUENCY_RANGES = {"0": (0, 0), "1-5": (1, 5), "6-20": (6, 20), "21-100": (21, 100), "101+": (101, np.inf)}
_DEPTH_RANGES = {"1": (1, 1), "2-3": (2, 3), "4-6": (4, 6), "7-10": (7, 10), "11+": (11, np.inf)}
# (dimension, column of TAG_METRICS, inclusive range of each slice)
_SLICE_DIMENSIONS = (
    ("frequency", "training_questions", _FREQUENCY_RANGES),
    ("depth", "depth", _DEPTH_RANGES),
    ("kind", "is_leaf", {"leaf": (1, 1), "internal": (0, 0)}),
)


def build_tag_table(accumulator: MetricAccumulator, catalogue: Catalogue, model_context: FeatureContext) -> pa.Table:
    """Return a TAG_METRICS row for each active tag in `catalogue`."""
    training_counts = dict(zip(model_context.catalogue.ids, model_context.label_counts.tolist(), strict=False))
    label_counts, _, accepted_counts, accepted_hit_counts = accumulator.by_tag
    columns = [
        catalogue.ids,
        [tag.name for tag in catalogue.tags],
        [training_counts.get(tag_id, 0) for tag_id in catalogue.ids],
        catalogue.graph.depths,
        catalogue.graph.is_leaf,
        *accumulator.by_tag,
        pa.array(safe_divide(accepted_hit_counts, accepted_counts), mask=accepted_counts == 0),
        pa.array(safe_divide(accepted_hit_counts, label_counts), mask=label_counts == 0),
        pa.array(accumulator.tag_f1, mask=label_counts == 0),
    ]
    return pa.table(columns, schema=TAG_METRICS).filter(catalogue.active)


def compute_slices(tag_metrics: pa.Table) -> list[dict[str, Any]]:
    """Return recall and macro F1 for tags grouped by frequency, by depth, and as leaf or internal."""
    all_tags, rows = tag_metrics.to_pandas(), []
    for dimension, column, ranges in _SLICE_DIMENSIONS:
        for name, (low, high) in ranges.items():
            tags = all_tags[all_tags[column].astype(int).between(low, high)]
            if label_count := int(tags.labels.sum()):
                metrics = {"recall": float(tags.hits_at_5.sum() / label_count), "macro_f1": float(tags.f1.mean())}
                rows.append({"by": dimension, "slice": name, "tags": len(tags), "labels": label_count, **metrics})
    return rows


def compute_reliability(accumulator: MetricAccumulator) -> list[dict[str, float]]:
    """Return each score bin's accuracy, and the precision and coverage of a threshold at its lower edge."""
    prediction_counts, score_sums, hit_counts, top_score_counts = accumulator.by_score
    return [
        {
            "from": index / SCORE_BIN_COUNT,
            "predictions": int(prediction_counts[index]),
            "mean_score": score_sums[index] / prediction_counts[index],
            "right": hit_counts[index] / prediction_counts[index],
            "precision": hit_counts[index:].sum() / prediction_counts[index:].sum(),
            "coverage": top_score_counts[index:].sum() / accumulator.question_count,
        }
        for index in range(SCORE_BIN_COUNT)
        if prediction_counts[index]
    ]


def build_attention_table(tagger: Tagger) -> pa.Table:
    """Return each tag's attention to itself and to its neighbours. The table is empty if `tagger` has no attention."""
    attention = tagger.get_attention_weights()
    if attention is None:
        return ATTENTION.empty_table()
    ids = tagger.context.catalogue.id_array
    return pa.table([ids.take(attention.targets), ids.take(attention.sources), attention.weights], schema=ATTENTION)
