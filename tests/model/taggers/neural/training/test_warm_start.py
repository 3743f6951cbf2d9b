import numpy as np
from support import QUICK_SETTINGS, train_test_model

from qtag.model.preparation.builder import prepare_in_memory
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.model.trained_model import TrainedModel


def test_warm_start_aligns_rows_by_tag_id_and_word(site, blend_directory, dataset, tmp_path):
    reordered_catalogue = Catalogue([Tag("new", "brand new"), *reversed(site.catalogue.tags)])
    settings = QUICK_SETTINGS.with_overrides({"seed": 5})
    new_dataset = prepare_in_memory(site.questions.slice(300), reordered_catalogue, settings, str(tmp_path / "v2"))
    model = train_test_model(
        new_dataset,
        tmp_path,
        "profit",
        train__warm_start=blend_directory,
        train__max_steps=1,
        train__learning_rate=1e-9,
    )
    [(_, source)], target = TrainedModel.open(blend_directory).tagger.get_members(), model.tagger
    np.testing.assert_allclose(
        target.state.arrays["weights/per_tag_vector"][:0:-1], source.state.arrays["weights/per_tag_vector"], atol=1e-6
    )
    word = new_dataset.context.vocabulary.words[400]
    source_vector, target_vector = (
        tagger.state.arrays["weights/per_word_vector"][tagger.context.vocabulary.words.index(word)]
        for tagger in (source, target)
    )
    np.testing.assert_allclose(source_vector, target_vector, atol=1e-6)
    assert set(model.manifest.seen_datasets) == {dataset.manifest.version, "v2"}
