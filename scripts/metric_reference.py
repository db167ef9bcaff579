"""Computes the scores that crates/metrics/tests/scores/reference.rs expects, from each case's arrays.

    pip install scikit-learn==1.9.1 'scipy<1.18' gin-config==0.3.0 absl-py six
    pip install --no-deps disentanglement-lib==1.5 pytorch-fid==0.3.0 clean-fid==0.1.35
    python3 scripts/metric_reference.py crates/metrics/tests/cases/*/

It prints how far each is from the one in expected.json, and fails if that is too far. With --write it stores them.
The published packages compute all but InfoMEC and TAD, which have none and are written here from their definitions.
"""

import argparse
import importlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

# Arrays are [codes, rows] or [factors, rows], as disentanglement_lib takes them.
Array = NDArray[Any]
Scores = Iterator[tuple[str, Any]]

SEEDS = [0, 1, 2]
BINS = 20
# How far a score may lie from the stored one, by the start of its key. The first three draw at random.
TOLERANCES = {"beta_vae": 0.02, "factor_vae": 0.02, "mig_km": 0.01, "infomec": 0.002, "tad": 0.002, "": 1e-6}

# The packages import these, but their scores do not use them. SciPy asks whether an array is a `torch.Tensor`.
UNUSED = """gin.tf tensorflow tensorflow.compat tensorflow.compat.v1 torch torch.nn.functional torchvision
    torchvision.transforms PIL tqdm pytorch_fid.inception cleanfid.utils cleanfid.features cleanfid.resize"""
sys.modules.update({name: MagicMock(Tensor=MagicMock) for name in UNUSED.split()})


def published(name: str) -> Any:
    return importlib.import_module(f"disentanglement_lib.evaluation.metrics.{name}")


class Grid:
    """A full grid of factors as disentanglement_lib's dataset. An observation is a row's codes."""

    def __init__(self, codes: Array, factors: Array) -> None:
        self.sizes = factors.max(axis=1) + 1
        self.num_factors, self.factors_num_values = len(factors), self.sizes
        self.codes = codes.T[np.argsort(np.ravel_multi_index(tuple(factors), self.sizes))]

    def sample_factors(self, count: int, random: np.random.RandomState) -> Array:
        return np.stack([random.randint(size, size=count) for size in self.sizes], axis=1)

    def sample_observations_from_factors(self, factors: Array, _random: np.random.RandomState) -> Array:
        return np.asarray(self.codes[np.ravel_multi_index(tuple(factors.T), self.sizes)])

    def sample(self, count: int, random: np.random.RandomState) -> tuple[Array, Array]:
        factors = self.sample_factors(count, random)
        return factors, self.sample_observations_from_factors(factors, random)

    def sample_observations(self, count: int, random: np.random.RandomState) -> Array:
        return self.sample(count, random)[1]


def drawn(codes: Array, factors: Array) -> Scores:
    grid = Grid(codes, factors)
    beta_vae = published("beta_vae").compute_beta_vae_sklearn
    factor_vae = published("factor_vae").compute_factor_vae
    importlib.import_module("gin").bind_parameter("prune_dims.threshold", 0.05)
    for key, score, own in [("beta_vae", beta_vae, {}), ("factor_vae", factor_vae, {"num_variance_estimate": 10_000})]:
        counts = {"batch_size": 64, "num_train": 10_000, "num_eval": 5_000, **own}
        results = [score(grid, np.asarray, np.random.RandomState(seed), **counts) for seed in SEEDS]
        yield key, np.mean([result["eval_accuracy"] for result in results])


class Whole(Grid):
    """A grid whose sample is each of its rows once."""

    def sample(self, count: int, _random: np.random.RandomState) -> tuple[Array, Array]:
        return np.stack(np.unravel_index(np.arange(count), self.sizes), axis=1), self.codes


def robustness_and_dependence(codes: Array, factors: Array) -> Scores:
    gin, rows = importlib.import_module("gin"), codes.shape[1]
    gin.bind_parameter("discretizer.discretizer_fn", published("utils")._histogram_discretize)
    gin.bind_parameter("discretizer.num_bins", BINS)
    arguments = Whole(codes, factors), np.asarray, None
    yield "irs", published("irs").compute_irs(*arguments, num_train=rows, batch_size=rows)["IRS"]
    found = published("unsupervised_metrics").unsupervised_metrics(*arguments, num_train=rows, batch_size=rows)
    if np.ptp(codes, axis=1).all():
        yield "unsupervised.total_correlation", found["gaussian_total_correlation"]
    yield "unsupervised.wasserstein", found["gaussian_wasserstein_correlation"].real
    yield "unsupervised.wasserstein_norm", found["gaussian_wasserstein_correlation_norm"].real
    yield "unsupervised.mutual_information", found["mutual_info_score"]


class InOrder(Grid):
    """Its training rows are the case's own, in their order, where the library would draw them with replacement."""

    def __init__(self, codes: Array, factors: Array) -> None:
        super().__init__(codes, factors)
        self.unused = factors.T

    def sample(self, count: int, random: np.random.RandomState) -> tuple[Array, Array]:
        factors, self.unused = self.unused[:count], self.unused[count:]
        return factors, self.sample_observations_from_factors(factors, random)


def unfairness(codes: Array, factors: Array, rows: int) -> Scores:
    classifier = published("utils").gradient_boosting_classifier
    importlib.import_module("gin").bind_parameter("predictor.predictor_fn", classifier)
    np.random.seed(0)
    arguments = InOrder(codes, factors), np.asarray, np.random.RandomState(0)
    found = published("fairness").compute_fairness(*arguments, num_train=rows, num_test_points_per_class=100)
    yield "unfairness", found["mean_fairness:mean_pred:mean_sens"]
    yield "unfairness.max", found["max_fairness:mean_pred:mean_sens"]


def mean_gap(information: Array, factors: Array) -> Any:
    second, first = np.sort(information, axis=0)[-2:]
    return np.mean((first - second) / published("utils").discrete_entropy(factors))


def binned_information(codes: Array, factors: Array) -> Any:
    utils = published("utils")
    return utils.discrete_mutual_info(utils._histogram_discretize(codes, BINS), factors)


def from_information(codes: Array, factors: Array) -> Scores:
    information = binned_information(codes, factors)
    yield "details/mutual_information", information
    yield "mig", mean_gap(information, factors)
    yield "modularity", published("modularity_explicitness").modularity(information)


def from_units(units: Array, codes: Array, factors: Array) -> Scores:
    yield "mig_pca", mean_gap(binned_information(codes, factors), factors)
    gaps = []
    for seed in SEEDS:
        clusters = np.stack([KMeans(BINS, n_init=3, random_state=seed).fit_predict(unit) for unit in units])
        gaps.append(mean_gap(published("utils").discrete_mutual_info(clusters, factors), factors))
    yield "mig_km", np.mean(gaps)


def from_classifiers(z: Array, y: Array, z_test: Array, y_test: Array, downstream: bool) -> Scores:
    dci, utils = published("dci"), published("utils")
    np.random.seed(0)
    importance, on_train, on_test = dci.compute_importance_gbt(z, y, z_test, y_test)
    yield "details/dci_importance", importance
    yield "dci.disentanglement", dci.disentanglement(importance)
    yield "dci.completeness", dci.completeness(importance)
    yield "dci.informativeness", on_test
    yield "dci.informativeness_train", on_train

    for key, continuous in [("sap", False), ("sap.continuous", True)]:
        yield key, published("sap_score")._compute_sap(z, y, z_test, y_test, continuous)["SAP_score"]

    normal, mean, deviation = utils.normalize_data(z)
    normal_test, _, _ = utils.normalize_data(z_test, mean, deviation)
    if np.isfinite(normal).all():
        areas = published("modularity_explicitness").explicitness_per_factor
        yield "explicitness", np.mean([areas(normal, a, normal_test, b)[1] for a, b in zip(y, y_test, strict=True)])

    if downstream:
        accuracies = {}
        for name, rows in [("100", 100), ("1000", 1000), ("", None)]:
            np.random.seed(0)
            _, _, accuracies[name] = dci.compute_importance_gbt(z[:, :rows], y[:, :rows], z_test, y_test)
            yield f"downstream.acc{name}", accuracies[name]
        for name in ["100", "1000"]:
            yield f"downstream.efficiency{name}", accuracies[name] / accuracies[""]


def concentration(information: Array) -> Any:
    """How much of each row lies in its largest entry, on average: 0 if it is spread evenly, and 1 if all does."""
    even = 1 / information.shape[1]
    share = information.max(axis=1) / information.sum(axis=1)
    return (share.mean() - even) / (1 - even)


def infomec(codes: Array, factors: Array) -> Scores:
    """Hsu et al. 2023, for continuous codes."""
    standard = scale(codes.T.astype(np.float64))
    information = np.stack([mutual_info_classif(standard, y, n_neighbors=10, random_state=0) for y in factors], axis=1)
    ranges = np.ptp(codes, axis=1)
    active = information[ranges > ranges.max() / 20] / published("utils").discrete_entropy(factors)
    yield "infomec.modularity", concentration(active)
    yield "infomec.compactness", concentration(active.T)

    explained = []
    for y in factors:
        model = LogisticRegression(C=np.inf, class_weight="balanced").fit(standard, y)
        explained.append(1 - log_loss(y, model.predict_proba(standard)) / np.log(len(model.classes_)))
    yield "infomec.explicitness", np.mean(explained)


def stepped_auroc(code: Array, attribute: Array) -> float:
    if np.ptp(code) <= 0.2:
        return 0.5
    above = code >= np.linspace(code.min(), code.max(), 101)[:, None]
    true_rate = above[:, attribute == 1].mean(axis=1)
    widths = -np.diff(above[:, attribute == 0].mean(axis=1))
    return float(max(true_rate[:-1] @ widths, (1 - true_rate[1:]) @ widths))


def tad(codes: Array, attributes: Array) -> Scores:
    """Yeats et al. 2022."""
    areas = np.array([[stepped_auroc(code, attribute) for attribute in attributes] for code in codes])
    second, first = np.sort(areas, axis=0)[-2:]
    information = published("utils").discrete_mutual_info(attributes, attributes)
    entropy = information.diagonal()
    shared = (information - np.diag(entropy)).max(axis=0) / entropy
    captured = (first >= 0.75) & (shared <= 0.2)
    yield "tad", (first - second)[captured].sum()
    yield "tad.captured", captured.sum()


def distances(a: Array, b: Array) -> Scores:
    frechet = importlib.import_module("pytorch_fid.fid_score").calculate_frechet_distance
    yield "frechet", frechet(a.mean(axis=0), np.cov(a.T), b.mean(axis=0), np.cov(b.T))
    yield "kid", importlib.import_module("cleanfid.fid").kernel_distance(a, b, num_subsets=1)


def scores(case: Path, settings: dict[str, Any]) -> Scores:
    if "kid" in settings:
        yield from distances(*(np.load(case / f"features_{name}.npy").astype(np.float64) for name in "ab"))
        return
    codes = np.load(case / "codes.npy").swapaxes(0, 1)
    factors = np.load(case / "factors.npy").T
    if "tad" in settings:
        yield from tad(codes, factors)
        return
    if "pca" in settings:
        units = codes.astype(np.float64)
        codes = np.stack([PCA(1).fit_transform(unit)[:, 0] for unit in units]).astype(np.float32)
        yield from from_units(units, codes, factors)
    codes = codes.astype(np.float64)
    train, test = slice(*settings["train_rows"]), slice(*settings["test_rows"])
    split = codes[:, train], factors[:, train], codes[:, test], factors[:, test]
    yield from from_information(codes, factors)
    yield from from_classifiers(*split, downstream="downstream" in settings)
    yield from infomec(codes, factors)
    if settings["full_grid"]:
        yield from drawn(codes, factors)
        yield from robustness_and_dependence(codes, factors)
    if "unfairness" in settings:
        yield from unfairness(codes, factors, rows=train.stop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()

    faults = []
    for case in arguments.cases:
        path = case / "expected.json"
        expected = json.loads(path.read_text())
        for name, score in scores(case, expected["settings"]):
            table, _, key = name.rpartition("/")
            stored = expected[table] if table else expected
            if stored.get(key) is not None:
                difference = np.abs(score - np.array(stored[key])).max()
                print(f"{case.name} {key}: off by {difference:.1e}", flush=True)
                if not difference <= next(limit for start, limit in TOLERANCES.items() if key.startswith(start)):
                    faults.append(f"{case.name} {key}")
            stored[key] = score.tolist() if hasattr(score, "tolist") else score
        if arguments.write:
            path.write_text(json.dumps(expected, indent=1) + "\n")
    if faults and not arguments.write:
        sys.exit(f"these differ: {', '.join(faults)}")


if __name__ == "__main__":
    main()
