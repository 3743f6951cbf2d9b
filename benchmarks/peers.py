"""PECOS, Omikuji, fastText and tomotopy behind one interface. Runs in the peers' environment (`make peers`).

peers.py train PEER QUESTIONS_FILE OUTPUT_DIRECTORY GRID_JSON
peers.py serve PEER MODEL_DIRECTORY TOKENIZER
"""

import json
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from peer_process import read_message, write_message
from scipy import sparse

TOP_K = 5
_MARKUP, _WORD, _HAN = re.compile(r"<[^>]+>|&\w+;"), re.compile(r"\w[\w+#]*"), re.compile("[\u4e00-\u9fff]")
_LABEL_PREFIX = "__label__"


class TokenizedQuestions(NamedTuple):
    """Each string contains space-separated tokens."""

    titles: list[str]
    descriptions: list[str]

    def join_fields(self) -> list[str]:
        return list(map("{} {}".format, self.titles, self.descriptions))


def tokenize_standard(titles: Sequence[str | None], descriptions: Sequence[str | None]) -> TokenizedQuestions:
    """Apply the usual preprocessing for these libraries: remove markup, lowercase, and segment Chinese with jieba."""
    import jieba

    def tokenize_text(text: str | None) -> str:
        text = _MARKUP.sub(" ", text or "").lower()
        return " ".join(filter(_WORD.match, jieba.cut(text)) if _HAN.search(text) else _WORD.findall(text))

    return TokenizedQuestions(list(map(tokenize_text, titles)), list(map(tokenize_text, descriptions)))


@cache
def _load_qtag_tokenizer() -> Any:
    from qtag.model.text.tokenizer import Tokenizer
    from qtag.schemas.settings import TextSettings

    return Tokenizer(TextSettings(stem=False))


def tokenize_with_qtag(titles: Sequence[str | None], descriptions: Sequence[str | None]) -> TokenizedQuestions:
    batch = _load_qtag_tokenizer().tokenize_batch(titles, descriptions)
    return TokenizedQuestions(batch.titles, batch.descriptions)


TOKENIZERS = {"standard": tokenize_standard, "qtag": tokenize_with_qtag}


class TfidfFeaturizer:
    """TF-IDF of title unigrams and bigrams, and of the whole text's unigrams, from PECOS's C++ vectorizer."""

    def __init__(self, directory: Path) -> None:
        from pecos.utils.featurization.text.vectorizers import Tfidf

        self._title_vectorizer = Tfidf.load(str(directory / "title"))
        self._text_vectorizer = Tfidf.load(str(directory / "text"))

    @staticmethod
    def fit(questions: TokenizedQuestions, directory: Path) -> "TfidfFeaturizer":
        """Fit both vectorizers, and save them in `directory`."""
        from pecos.utils.featurization.text.vectorizers import Tfidf

        for name, corpus, max_ngram in (("title", questions.titles, 2), ("text", questions.join_fields(), 1)):
            config = {
                "ngram_range": (1, max_ngram),
                "sublinear_tf": True,
                "min_df_cnt": 2 if len(corpus) > 50_000 else 1,
                "add_one_idf": True,
            }
            Tfidf.train(corpus, config).save(str(directory / name))
        return TfidfFeaturizer(directory)

    def compute_features(self, questions: TokenizedQuestions) -> sparse.csr_matrix:
        blocks = [
            self._title_vectorizer.predict(questions.titles, threads=1),
            self._text_vectorizer.predict(questions.join_fields(), threads=1),
        ]
        return sparse.hstack(blocks, format="csr", dtype=np.float32).sorted_indices()


class Pecos:
    GRID = tuple({"c": c, "max_leaf_size": size} for size in (100, 10**6) for c in (0.06, 0.25, 1))

    def __init__(self, directory: Path) -> None:
        from pecos.xmc.xlinear.model import XLinearModel

        self._featurizer = TfidfFeaturizer(directory)
        self._model = XLinearModel.load(str(directory / "model"), is_predict_only=True)

    @staticmethod
    def fit(
        questions: TokenizedQuestions, labels: list[list[int]], directory: Path, c: float, max_leaf_size: int
    ) -> None:
        from pecos.xmc import Indexer, LabelEmbeddingFactory
        from pecos.xmc.xlinear.model import XLinearModel

        features = TfidfFeaturizer.fit(questions, directory).compute_features(questions)
        tag_indices, offsets = np.concatenate(labels), np.cumsum([0, *map(len, labels)])
        targets = sparse.csr_matrix((np.ones(len(tag_indices), np.float32), tag_indices, offsets))
        label_tree = None
        if max_leaf_size < targets.shape[1]:
            label_embeddings = LabelEmbeddingFactory.create(targets, features, method="pifa")
            label_tree = Indexer.gen(label_embeddings, max_leaf_size=max_leaf_size)
        model = XLinearModel.train(features, targets, C=label_tree, Cp=c, Cn=c, threshold=0.1 * min(1, c**0.5 / 2))
        model.save(str(directory / "model"))

    def predict_tags(self, questions: TokenizedQuestions) -> list[list[int]]:
        scores = self._model.predict(self._featurizer.compute_features(questions), only_topk=TOP_K, threads=1)
        return [row.tolist() for row in np.split(scores.indices, scores.indptr[1:-1])]


def _iter_sparse_rows(matrix: sparse.csr_matrix) -> Iterator[list[tuple[int, float]]]:
    """Yield each row as (column, value) pairs."""
    boundaries = matrix.indptr[1:-1]
    for columns, values in zip(np.split(matrix.indices, boundaries), np.split(matrix.data, boundaries), strict=True):
        yield list(zip(columns.tolist(), values.tolist(), strict=True))


class Omikuji:
    GRID = tuple({"c": c, "tree_count": 3} for c in (0.25, 1, 4))

    def __init__(self, directory: Path) -> None:
        import omikuji

        self._featurizer = TfidfFeaturizer(directory)
        self._model = omikuji.Model.load(str(directory / "model"))
        self._model.densify_weights(0.05)

    @staticmethod
    def fit(
        questions: TokenizedQuestions,
        labels: list[list[int]],
        directory: Path,
        c: float,
        tree_count: int,
        bonsai: bool = True,
    ) -> None:
        import omikuji

        features = TfidfFeaturizer.fit(questions, directory).compute_features(questions)
        with open(directory / "train.txt", "w") as file:
            print(*features.shape, max(map(max, labels)) + 1, file=file)
            for tags, row in zip(labels, _iter_sparse_rows(features), strict=True):
                print(",".join(map(str, tags)), *(f"{column}:{value:.5f}" for column, value in row), file=file)
        parameters = omikuji.Model.default_hyper_param()
        parameters.n_trees, parameters.linear_c = tree_count, c
        if bonsai:
            parameters.cluster_k, parameters.cluster_balanced, parameters.max_depth = 100, False, 3
        omikuji.Model.train_on_data(str(directory / "train.txt"), parameters).save(str(directory / "model"))

    def predict_tags(self, questions: TokenizedQuestions) -> list[list[int]]:
        rows = _iter_sparse_rows(self._featurizer.compute_features(questions))
        return [[tag for tag, _ in self._model.predict(row, top_k=TOP_K)] for row in rows]


class FastText:
    GRID = tuple(
        {"loss": loss, "epoch": epoch_count, "lr": learning_rate}
        for loss, epoch_count, learning_rate in (("softmax", 15, 1), ("softmax", 50, 1), ("hs", 50, 0.5))
    )

    def __init__(self, directory: Path) -> None:
        import fasttext

        self._model = fasttext.load_model(str(directory / "model.bin"))

    @staticmethod
    def fit(questions: TokenizedQuestions, labels: list[list[int]], directory: Path, **parameters: Any) -> None:
        import fasttext

        lines = (
            "".join(f"{_LABEL_PREFIX}{tag} " for tag in tags) + text
            for tags, text in zip(labels, questions.join_fields(), strict=True)
        )
        (directory / "train.txt").write_text("\n".join(lines))
        # Fewer epochs on a large data set.
        parameters["epoch"] = max(1, round(parameters["epoch"] * min(1, 30_000 / len(labels))))
        model = fasttext.train_supervised(
            str(directory / "train.txt"), dim=100, thread=os.cpu_count(), verbose=0, **parameters
        )
        model.save_model(str(directory / "model.bin"))

    def predict_tags(self, questions: TokenizedQuestions) -> list[list[int]]:
        rows, _ = self._model.predict(questions.join_fields(), k=TOP_K)
        return [[int(label.removeprefix(_LABEL_PREFIX)) for label in row] for row in rows]


class Tomotopy:
    GRID = ({"iterations": 100},)

    def __init__(self, directory: Path) -> None:
        import tomotopy

        self._model = tomotopy.LLDAModel.load(str(directory / "model.bin"))
        self._tag_by_topic = np.array(list(map(int, self._model.topic_label_dict)))

    @staticmethod
    def fit(questions: TokenizedQuestions, labels: list[list[int]], directory: Path, iterations: int) -> None:
        import tomotopy

        model = tomotopy.LLDAModel(min_cf=2, seed=0)
        for tags, text in zip(labels, questions.join_fields(), strict=True):
            model.add_doc(text.split(), list(map(str, tags)))
        model.train(iterations, workers=1)
        model.save(str(directory / "model.bin"), full=False)

    def predict_tags(self, questions: TokenizedQuestions) -> list[list[int]]:
        documents = [self._model.make_doc(text.split() or ["the"]) for text in questions.join_fields()]
        topic_mixtures, _ = self._model.infer(documents, workers=1)
        return self._tag_by_topic[np.argsort(-np.array(topic_mixtures))[:, :TOP_K]].tolist()


PEERS: dict[str, Any] = {"PECOS": Pecos, "Omikuji": Omikuji, "fastText": FastText, "tomotopy": Tomotopy}


def train_grid(peer_name: str, questions_file: str, output_directory: str, grid_json: str) -> None:
    """Train one model per grid entry, and write `runs.json` with its timings and its predictions on the other splits.

    `questions_file` has the columns title, description, split and labels. A `grid_json` of null means the default grid.
    """
    peer_class, table = PEERS[peer_name], pq.read_table(questions_file)
    splits = {name: table.filter(pc.field("split") == name).to_pydict() for name in table["split"].unique().to_pylist()}
    questions = {name: tokenize_standard(rows["title"], rows["description"]) for name, rows in splits.items()}
    runs = []
    for index, settings in enumerate(json.loads(grid_json) or peer_class.GRID):
        model_directory = Path(output_directory, str(index))
        model_directory.mkdir(parents=True, exist_ok=True)
        run = {"settings": settings, "model_directory": str(model_directory)}
        start_time = time.perf_counter()
        peer_class.fit(questions["train"], splits["train"]["labels"], model_directory, **settings)
        run["training_seconds"] = time.perf_counter() - start_time
        model = peer_class(model_directory)
        for split in splits.keys() - {"train"}:
            start_time = time.perf_counter()
            run[split] = model.predict_tags(questions[split])
            run[f"{split}_seconds"] = time.perf_counter() - start_time
        runs.append(run)
    Path(output_directory, "runs.json").write_text(json.dumps(runs))


def serve_requests(peer_name: str, model_directory: str, tokenizer_name: str) -> None:
    """Answer the requests of `peer_process.predict_tags` until standard input is closed."""
    # The libraries print to standard output, so it is redirected, and responses use a duplicate of the descriptor.
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    model, tokenize = PEERS[peer_name](Path(model_directory)), TOKENIZERS[tokenizer_name]
    with responses, open(sys.stdin.fileno(), "rb") as requests:
        while requests.peek(1):
            request = read_message(requests)
            tags = model.predict_tags(tokenize(request["title"].to_pylist(), request["description"].to_pylist()))
            write_message(responses, pa.table({"tags": pa.array(tags, pa.list_(pa.int32()))}))


if __name__ == "__main__":
    commands: dict[str, Any] = {"train": train_grid, "serve": serve_requests}
    commands[sys.argv[1]](*sys.argv[2:])
