"""The tagger registry. A tagger's module is imported on first use."""

from importlib import import_module

from qtag.model.taggers.base import Tagger
from qtag.schemas.errors import QtagError

# Model name -> class, relative to this package.
TAGGERS = {
    "blend": "blend.tagger.Blend",
    "profit": "neural.profit.tagger.Profit",
    "profit-paper": "neural.profit.tagger.PaperProfit",
    "linear": "linear.tagger.Linear",
    "encoder": "encoder.Encoder",
    "l-lda": "lda.tagger.LabelledLda",
    "q-lda": "lda.tagger.QuestionLda",
    "matching": "matching.Matching",
    "naive-bayes": "naive_bayes.NaiveBayes",
    "fasttext": "neural.baselines.taggers.FastText",
    "text-cnn": "neural.baselines.taggers.TextCnn",
    "text-rnn": "neural.baselines.taggers.TextRnn",
    "l2r": "neural.baselines.taggers.L2r",
    "region-emb": "neural.baselines.taggers.RegionEmbedding",
    "pbam": "neural.baselines.taggers.Pbam",
    "dgcnn": "neural.baselines.taggers.Dgcnn",
}


def get_tagger_class(name: str) -> type[Tagger]:
    """Import and return the class registered under the model name `name`."""
    if name not in TAGGERS:
        raise QtagError(f"There is no model named {name!r}. Choose one of: {', '.join(TAGGERS)}.")
    module_name, _, class_name = TAGGERS[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module_name}"), class_name)
