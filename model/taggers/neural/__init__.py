"""Taggers that are torch networks. A new one subclasses `NeuralTagger` and `Network`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtag.model.taggers.neural.network import Network
    from qtag.model.taggers.neural.tagger import NeuralTagger

__all__ = ["Network", "NeuralTagger"]

_MODULE_BY_EXPORT = {"Network": "network", "NeuralTagger": "tagger"}


def __getattr__(name: str) -> Any:
    # Python 3.12 ignores __lazy_modules__, so a plain import here would load torch with every submodule.
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_EXPORT[name]}"), name)
