import pickle

import numpy as np
import pandas as pd
import pytest

import factorflow

FACTORS = np.stack(np.meshgrid(range(4), range(5), range(30)), -1).reshape(-1, 3)[:, :2]
CODES = np.c_[FACTORS, FACTORS.sum(1)] + np.random.default_rng(0).normal(0, 0.4, (600, 3))


def test_scores_and_protocol_are_the_commands(shell):
    np.save("z.npy", CODES)
    np.save("y.npy", FACTORS)
    printed = shell("evaluate --codes z.npy --factors y.npy --metrics dci,mig --seed 2 --split 400,200 --json")
    for codes, factors in [(CODES, FACTORS), (np.asfortranarray(CODES, ">f4"), FACTORS.astype("u1").tolist())]:
        scores = factorflow.score(codes, factors, metrics=["mig", "dci"], seed=2, split=(400, 200))
        assert {"scores": scores, "protocol": scores.protocol} == printed
    assert pickle.loads(pickle.dumps(scores)).protocol == scores.protocol


def test_codes_that_are_the_factors_have_a_gap_of_one():
    assert factorflow.score(FACTORS, FACTORS, "mig") == {"mig": pytest.approx(1)}


def test_data_frames_keep_their_names_and_may_have_words():
    factors = pd.DataFrame({"letter": pd.Categorical([*map("abcd".__getitem__, FACTORS[:, 0])]), "size": FACTORS[:, 1]})
    scores = factorflow.score(pd.DataFrame(CODES), factors, "mig")
    assert scores == factorflow.score(CODES, FACTORS, "mig")
    assert list(scores.protocol["per_factor"]["mig"]) == ["letter", "size"]
    with pytest.raises(ValueError, match="different orders"):
        factorflow.score(pd.DataFrame(CODES), factors[::-1])
    factors.loc[7, "letter"] = None
    with pytest.raises(ValueError, match=r"row 7 .* of `letter` has no value"):
        factorflow.score(CODES, factors)


@pytest.mark.parametrize(
    ("codes", "factors", "settings", "message"),
    [
        (CODES[:9], FACTORS, {}, "600"),
        (CODES * np.nan, FACTORS, {}, "NaN"),
        (CODES * 1e300, FACTORS, {}, "32-bit"),
        (CODES * 1j, FACTORS, {}, "real numbers"),
        (CODES[:0], FACTORS, {}, "empty axis"),
        (CODES, 3, {}, "shape"),
        (CODES, FACTORS, {"metrics": "dic"}, "unknown score `dic`"),
        (CODES, FACTORS, {"metrics": "swap"}, "evaluate a run"),
        (CODES, FACTORS, {"sed": 1}, "The settings are"),
    ],
)
def test_bad_input_is_a_value_error(codes, factors, settings, message):
    with pytest.raises(ValueError, match=message):
        factorflow.score(codes, factors, **settings)
