import numpy as np
from support import QUICK_SETTINGS

from qtag.model.preparation.builder import prepare_in_memory


def test_vectors_file_is_matched_to_vocabulary_by_token(site, tmp_path):
    (tmp_path / "vectors.txt").write_text("3 2\nBread 1 0\ncameras -1 0\nabsent 9 9\n")
    settings = QUICK_SETTINGS.with_overrides({"vectors.file": str(tmp_path / "vectors.txt")})
    dataset = prepare_in_memory(site.questions.slice(0, 100), site.catalogue, settings, str(tmp_path / "dataset"))
    rows = [dataset.context.vocabulary.words.index(word) for word in ("bread", "camera")]
    np.testing.assert_allclose(dataset.read_word_vectors()[rows], [[1, 0], [-1, 0]])
