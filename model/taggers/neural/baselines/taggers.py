"""The PROFIT paper's neural baselines as taggers."""

__lazy_modules__ = ["qtag.model.taggers.neural.baselines", "qtag.model.taggers.neural.network"]

from dataclasses import replace
from typing import ClassVar

from qtag.model.data.dataset import Dataset
from qtag.model.data.feature_context import FeatureContext
from qtag.model.taggers.neural.baselines import networks
from qtag.model.taggers.neural.config import NetworkConfig
from qtag.model.taggers.neural.network import Network
from qtag.model.taggers.neural.tagger import NeuralTagger


class _Baseline(NeuralTagger):
    network_class_name: ClassVar[str]  # a name, since referring to the class would import torch

    @classmethod
    def build_network(cls, context: FeatureContext, config: NetworkConfig) -> Network:
        return getattr(networks, cls.network_class_name)(context, config)

    @classmethod
    def get_default_config(cls, dataset: Dataset) -> NetworkConfig:
        return replace(super().get_default_config(dataset), widths=(1, 2, 3), subwords=False, description_words=100)


class FastText(_Baseline):
    network_class_name = "FastTextNetwork"


class TextCnn(_Baseline):
    network_class_name = "TextCnnNetwork"


class TextRnn(_Baseline):
    network_class_name = "TextRnnNetwork"


class L2r(_Baseline):
    network_class_name = "L2rNetwork"


class RegionEmbedding(_Baseline):
    network_class_name = "RegionEmbeddingNetwork"


class Pbam(_Baseline):
    network_class_name = "PbamNetwork"


class Dgcnn(_Baseline):
    network_class_name = "DgcnnNetwork"
