import subprocess
import sys

from qtag.model.taggers import neural
from qtag.model.taggers.neural.network import Network
from qtag.model.taggers.neural.tagger import NeuralTagger


def test_package_exports_base_classes():
    assert (neural.NeuralTagger, neural.Network) == (NeuralTagger, Network)


def test_package_import_does_not_load_torch():
    # Before Python 3.15, imports are eager, so the module that defines NeuralTagger loads torch.
    name = "NeuralTagger" if sys.version_info >= (3, 15) else "config"
    script = f"import sys; from qtag.model.taggers.neural import {name}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
