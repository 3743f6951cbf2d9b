"""Precision and recall of the review table on randomly replaced labels, with the model trained on those labels."""

import numpy as np
from common import Site, create_parser

from qtag.jobs.publishing.review import DOUBTED_BELOW_SCORE, MISSING_FROM_SCORE
from qtag.model.numeric.ragged import Ragged
from qtag.model.predictor import Predictor
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.formatting import format_table

NOISE_RATE = 0.05


def add_label_noise(labels: Ragged, tag_count: int) -> Ragged:
    """Replace each label with a random tag, with probability NOISE_RATE."""
    random, label_count = np.random.default_rng(0), len(labels.values)
    is_replaced = random.random(label_count) < NOISE_RATE
    return Ragged(np.where(is_replaced, random.integers(tag_count, size=label_count), labels.values), labels.offsets)


def compute_metrics(is_flagged: Array, is_correct: Array, injected_count: int) -> dict[str, float]:
    flagged_count, correct_count = int(is_flagged.sum()), int((is_flagged & is_correct).sum())
    return {
        "flagged": flagged_count,
        "precision": correct_count / max(flagged_count, 1),
        "recall": correct_count / injected_count,
    }


def measure_review(site: Site) -> list[dict[str, object]]:
    """Return the metrics of each finding on all questions, on the training split, and on the other splits."""
    true_labels, noisy_labels = site.labels, add_label_noise(site.labels, len(site.catalogue))
    is_injected = ~true_labels.take_rows(true_labels.row_indices).contains(noisy_labels.values[:, None])[:, 0]
    noisy_ids = [
        [site.catalogue.ids[tag] for tag in noisy_labels.get_row(row)] for row in range(noisy_labels.row_count)
    ]
    predictor = Predictor(site.create_variant("noisy", tag_ids=noisy_ids).load_blend())
    prediction = predictor.predict(
        site.questions["title"].to_pylist(), site.questions["description"].to_pylist(), noisy_labels
    )
    is_doubted = prediction.label_scores < DOUBTED_BELOW_SCORE
    is_missing = (prediction.ranking.scores >= MISSING_FROM_SCORE) & ~noisy_labels.contains(prediction.ranking.tags)
    is_true_label = true_labels.contains(prediction.ranking.tags)
    is_training = np.array(site.questions["split"].to_pylist()) == "train"
    subsets = {"all": np.ones_like(is_training), "in training": is_training, "not in training": ~is_training}
    rows: list[dict[str, object]] = []
    for subset, question_mask in subsets.items():
        label_mask = question_mask[true_labels.row_indices]
        injected_count = int(is_injected[label_mask].sum())
        findings = {
            "doubted": compute_metrics(is_doubted[label_mask], is_injected[label_mask], injected_count),
            "missing": compute_metrics(is_missing[question_mask], is_true_label[question_mask], injected_count),
        }
        rows.extend({"questions": subset, "finding": finding, **metrics} for finding, metrics in findings.items())
    return rows


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    print(format_table(measure_review(Site.from_directory(arguments.data / "se-cooking", arguments.work))))


if __name__ == "__main__":
    main()
