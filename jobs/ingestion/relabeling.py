"""Replaces an input's labels with their stored forms, and applies --unknown-labels to those that match no tag."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.ingestion.labels import count_label_names, get_label_name, match_labels, split_label_path
from qtag.jobs.ingestion.readers.tag_paths import PATH_SEPARATOR
from qtag.jobs.ingestion.readers.values import LABEL_OBJECT_SEPARATOR
from qtag.jobs.ingestion.tag_updates import build_catalogue, generate_tag_id
from qtag.jobs.ingestion.validation import WHOLE_FLOAT_PATTERN
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.errors import QtagError

_MAX_LABELS_IN_MESSAGE = 10
# A small file exceeds any share with one new tag. It passes with this many unknown labels, or with this many distinct
# ones if most of its labels match.
_TOLERATED_LABEL_COUNT, _TOLERATED_DISTINCT_COUNT = 3, 5


@dataclass(frozen=True)
class UnknownLabelPolicy:
    # `add` a tag for each, `drop` them, or None: keep them, and fail if they exceed `max_share` of the labels.
    action: str | None
    max_share: float


class LabelResolution(NamedTuple):
    catalogue: Catalogue  # including the added tags
    matched_by: str
    stored_by_label: Mapping[str, str | None]  # None drops the label
    unknown_label_counts: Counter[str]


def _add_tags(catalogue: Catalogue, label_counts: Counter[str]) -> tuple[Catalogue, dict[str, str]]:
    """Add a tag for each label, and for each level of a path. Of case variants, the most frequent names the tag."""
    tags, id_by_label = {tag.tag_id: tag for tag in catalogue.tags}, {}
    # The key is a parent's id and a lowercase name. Without a parent, it is the first tag with that name.
    id_by_key = {(key, tag.name.lower()): tag.tag_id for tag in catalogue.tags[::-1] for key in (None, *tag.parent_ids)}
    has_float_ids = all(re.match(WHOLE_FLOAT_PATTERN, label) for label in label_counts)
    paths = {label: split_label_path(label) for label in label_counts if LABEL_OBJECT_SEPARATOR not in label}
    # Paths come first, so that a plain label can refer to one of their levels. Lowercase wins a tie.
    for label in sorted(
        label_counts, key=lambda key: (len(paths.get(key, "")) < 2, -label_counts[key], key.swapcase())
    ):
        object_id, is_object, _ = label.partition(LABEL_OBJECT_SEPARATOR)
        if is_object and object_id:
            id_by_label[label] = tags.setdefault(object_id, Tag(object_id, get_label_name(label))).tag_id
            continue
        names = [label.partition(".")[0]] if has_float_ids else paths.get(label, [get_label_name(label)])
        parent_id = None
        for depth, name in enumerate(names, 1):
            if (parent_id, name.lower()) not in id_by_key:
                tag_id = generate_tag_id(PATH_SEPARATOR.join(names[:depth]) if name in tags else name, tags)
                tags.setdefault(tag_id, Tag(tag_id, name, parent_ids=[parent_id] if parent_id else []))
                id_by_key[parent_id, name.lower()] = tag_id
                id_by_key.setdefault((None, name.lower()), tag_id)
            id_by_label[label] = parent_id = id_by_key[parent_id, name.lower()]
    return build_catalogue(tags.values()), id_by_label


def _check_unknown_share(unknown_counts: Counter[str], label_count: int, max_share: float, source: str) -> None:
    unknown_count = unknown_counts.total()
    is_few = unknown_count <= _TOLERATED_LABEL_COUNT or (
        len(unknown_counts) <= _TOLERATED_DISTINCT_COUNT and 2 * unknown_count <= label_count
    )
    if unknown_count > max_share * label_count and not (is_few and max_share > 0):
        examples = ", ".join(repr(label[:40]) for label, _ in unknown_counts.most_common(_MAX_LABELS_IN_MESSAGE))
        raise QtagError(
            f"{source}: {unknown_count:,} of {label_count:,} labels match no tag, or several: "
            f"{examples}. Check --tags, or pass --unknown-labels add|drop."
        )


def resolve_input_labels(
    label_counts: Counter[str], catalogue: Catalogue, policy: UnknownLabelPolicy, source: str
) -> LabelResolution:
    """Choose the stored form of every label of one input. Raise QtagError if `policy` allows fewer unknown labels."""
    matched_by, stored_by_label, unknown_counts = match_labels(label_counts, catalogue)
    if not len(catalogue):
        matched_by = "name"
    if policy.action == "drop":
        dropped_labels = dict.fromkeys(unknown_counts)
        return LabelResolution(
            catalogue, matched_by, stored_by_label | dropped_labels, count_label_names(unknown_counts)
        )
    # A label that is known by name is unknown only because several tags share that name.
    new_counts = Counter(
        {label: count for label, count in unknown_counts.items() if label not in catalogue.index_by_name}
    )
    if not policy.action:
        _check_unknown_share(count_label_names(unknown_counts), label_counts.total(), policy.max_share, source)
    elif new_counts:
        catalogue, added_ids = _add_tags(catalogue, new_counts)
        stored_by_label |= added_ids
        unknown_counts -= new_counts
    return LabelResolution(catalogue, matched_by, stored_by_label, count_label_names(unknown_counts))


def replace_labels(rows: DataFrame, stored_by_label: Mapping[str, str | None]) -> DataFrame:
    """Map the labels in the column `tag_ids` to distinct stored labels."""
    if all(label == stored_label for label, stored_label in stored_by_label.items()):
        return rows

    def map_labels(labels: list[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(stored_by_label.get, labels))))

    @F.arrow_udf("array<string>")  # type: ignore[call-overload]
    def map_batch(label_lists: pa.Array) -> pa.Array:
        return pa.array([labels and map_labels(labels) for labels in label_lists.to_pylist()], label_lists.type)

    return rows.withColumn("tag_ids", map_batch("tag_ids"))
