import pickle

from qtag.model.data.dataset import Dataset, Fold


def test_dataset_parses_its_manifest_once_and_pickles_without_its_caches(dataset):
    opened = Dataset.open(dataset.directory)
    pickled = pickle.dumps(opened)
    assert opened.manifest is opened.manifest is pickle.loads(pickled).manifest
    assert opened.context is opened.exclude_fold(Fold(0, 0.5)).context
    assert pickle.dumps(opened) == pickled


def test_exclude_fold_reads_the_complement_of_the_fold(dataset):
    fold, shard = Fold(0.2, 0.5), dataset.list_shards()[0]
    inside = dataset.read_shard(shard, fold=fold).keys.tolist()
    outside = dataset.exclude_fold(fold).read_shard(shard).keys.tolist()
    assert inside and outside
    assert sorted(inside + outside) == sorted(dataset.read_shard(shard).keys.tolist())
