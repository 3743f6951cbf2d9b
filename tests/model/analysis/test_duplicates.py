import numpy as np
import pytest

from qtag.model.analysis.duplicates import find_duplicate_tags
from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.sparse import SparseRows
from qtag.model.taggers.base import State, Tagger
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.model.text.lexicon import Lexicon
from qtag.model.text.tokenizer import Tokenizer
from qtag.model.text.vocabulary import Vocabulary
from qtag.schemas.settings import TextSettings

SAME_NAME_ROW = {"tag_id": "egg", "other_tag_id": "eggs", "reason": "same name", "similarity": 1.0}


class ConstantTagger(Tagger):
    @classmethod
    def fit(cls, dataset, runner, fit_context):
        return State()

    def scores(self, batch):
        return np.zeros((len(batch), self.context.trained_tag_count), np.float32)


class CentroidTagger(ConstantTagger):
    def get_tag_centroids(self):
        """The first three tags share term 0, the next two share term 2, and the last two have a term each."""
        values = np.array([1, 0.8, 0.6, 1, 1, 1, 1, 1], np.float32)
        return SparseRows(np.array([0, 0, 1, 0, 2, 2, 3, 4], np.int32), values, np.array([0, 1, 3, 4, 5, 6, 7, 8]))


@pytest.fixture
def context():
    parent_ids = {"aubergine": [], "brinjal": [], "rare": [], "baking": [], "bread": ["baking"], "egg": [], "eggs": []}
    catalogue = Catalogue(Tag(name, name, parent_ids=parents) for name, parents in parent_ids.items())
    label_counts = np.array([10, 10, 9, 10, 10, 10, 10])
    tokenizer = Tokenizer(TextSettings(), lexicon=Lexicon(unstemmed_words=("egg", "eggs")))
    return FeatureContext(tokenizer, Vocabulary.from_counts({}, []), catalogue, label_counts)


def test_find_duplicate_tags_compares_only_names_without_centroids(context):
    assert find_duplicate_tags(ConstantTagger(context, State())).to_pylist() == [SAME_NAME_ROW]


def test_find_duplicate_tags_reports_similar_centroids_except_rare_tags_and_ancestors(context):
    similar_row = {
        "tag_id": "aubergine",
        "other_tag_id": "brinjal",
        "reason": "used on the same kind of question",
        "similarity": pytest.approx(0.8),
    }
    assert find_duplicate_tags(CentroidTagger(context, State())).to_pylist() == [SAME_NAME_ROW, similar_row]
