"""Learn disentangled representations, and score them.

Each call gives what the `factorflow` command of the same name does. Bad arguments raise `ValueError`, failures of
files `OSError`, and failures of training or of a device `RuntimeError`. Messages go to the logger `factorflow`.
"""

from factorflow._dataset import Dataset, dataset
from factorflow._model import Model, load, train
from factorflow._native import VERSION
from factorflow._scores import Scores, score

__version__: str = VERSION
__all__ = ["Dataset", "Model", "Scores", "dataset", "load", "score", "train"]
