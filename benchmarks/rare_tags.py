"""Recall@5 on tags with at most 5 training questions, compared with PECOS, and on tags added after training."""

import zlib
from dataclasses import replace

import numpy as np
from common import Site, create_parser, predict_top_tags, to_tag_matrix

from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime.arrays import Array
from qtag.model.runtime.formatting import format_table
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.trained_model import TrainedModel

MAX_RARE_LABEL_COUNT = 5
HELD_OUT_TAG_FRACTION = 0.1


def count_hits(predicted_tags: Array, labels: Ragged, tag_mask: Array) -> int:
    """Count the correct predictions of the tags for which `tag_mask` is true."""
    return int((labels.contains(predicted_tags) & tag_mask[predicted_tags]).sum())


def create_fold(site: Site, fold_index: int) -> Site:
    """Return the site with a new 80/10/10 split. Different folds have disjoint test splits."""
    split_by_bucket = {2 * fold_index: "test", 2 * fold_index + 1: "validation"}
    buckets = (zlib.crc32(question_id.encode()) % 10 for question_id in site.questions["question_id"].to_pylist())
    return site.create_variant(f"split{fold_index}", split=[split_by_bucket.get(bucket, "train") for bucket in buckets])


def measure_rare_tag_recall(site: Site, fold_count: int) -> dict[str, object]:
    """Pool the recall over `fold_count` folds. With one fold, use the site's own split."""
    pecos_settings = site.tune_peer("PECOS")["settings"]
    folds = [create_fold(site, index) for index in range(fold_count)] if fold_count > 1 else [site]
    label_count = blend_hits = pecos_hits = 0
    for fold in folds:
        test = fold.select_split("test")
        is_rare = fold.prepare_dataset().context.label_counts <= MAX_RARE_LABEL_COUNT
        (pecos_run,) = fold.train_peer("PECOS", [pecos_settings])
        label_count += int(is_rare[test.labels.values].sum())
        blend_hits += count_hits(predict_top_tags(fold.load_blend(), test), test.labels, is_rare)
        pecos_hits += count_hits(to_tag_matrix(pecos_run["test"]), test.labels, is_rare)
    return {
        "set": site.name,
        "splits": fold_count,
        "labels": label_count,
        "blend": blend_hits / label_count,
        "PECOS": pecos_hits / label_count,
        "ratio": blend_hits / pecos_hits if pecos_hits else None,
    }


def measure_new_tag_recall(site: Site) -> dict[str, object]:
    """Train without a random subset of the tags, add them to the model, and measure the recall on them."""
    is_held_out = np.random.default_rng(0).random(len(site.catalogue)) < HELD_OUT_TAG_FRACTION
    held_out_ids = {site.catalogue.ids[index] for index in np.flatnonzero(is_held_out)}
    training_catalogue = Catalogue(
        replace(tag, parent_ids=[parent_id for parent_id in tag.parent_ids if parent_id not in held_out_ids])
        for tag in site.catalogue.tags
        if tag.tag_id not in held_out_ids
    )
    model_directory = site.create_variant("fewer-tags", training_catalogue).train_model("blend")
    model, test = TrainedModel.open(model_directory, site.catalogue), site.select_split("test")
    # The model appends the new tags, so its tag indices differ from the site's.
    site_indices = np.array([site.catalogue.index_by_id[tag_id] for tag_id in model.tagger.context.catalogue.ids])
    hit_count = count_hits(site_indices[predict_top_tags(model, test)], test.labels, is_held_out)
    label_count = int(is_held_out[test.labels.values].sum())
    return {"set": site.name, "new tags": len(held_out_ids), "labels": label_count, "recall": hit_count / label_count}


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    zhihu = Site.from_directory(arguments.data / "zhihu-multilabel", arguments.work)
    cooking = Site.from_directory(arguments.data / "se-cooking", arguments.work)
    print(format_table([measure_new_tag_recall(zhihu)]), flush=True)
    print(format_table([measure_rare_tag_recall(zhihu, fold_count=1), measure_rare_tag_recall(cooking, fold_count=3)]))


if __name__ == "__main__":
    main()
