import shutil

from support import QUICK_SETTINGS

from qtag.model.data.dataset import Dataset
from qtag.model.preparation.builder import DatasetBuilder
from qtag.model.text.lexicon import FORMAT_1_LEXICON


def test_dataset_of_an_earlier_tokenization_is_not_up_to_date(dataset, site, tmp_path):
    builder, directory = DatasetBuilder(site.catalogue, QUICK_SETTINGS), str(tmp_path / "dataset")
    FORMAT_1_LEXICON.save(shutil.copytree(dataset.directory, directory))
    assert builder.is_up_to_date(dataset, {})
    assert not builder.is_up_to_date(Dataset.open(directory), {})
