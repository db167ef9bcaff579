import multiprocessing
import operator
import pickle

import numpy as np
import pytest
from PIL import Image

import factorflow


def test_rows_are_indexed_as_those_of_an_array():
    rooms = factorflow.dataset("rooms", size=8)
    assert len(rooms) == 480_000 and len(rooms.factor_names) == 6
    image, factors = rooms[-1]
    assert (image.shape, image.dtype, factors.dtype) == ((8, 8, 3), np.uint8, np.int64)
    np.testing.assert_array_equal(factors, rooms.factors.max(0))
    np.testing.assert_array_equal(rooms[[5, 479_999]][0][1], image)
    assert rooms[3:3][0].shape == (0, 8, 8, 3)
    with pytest.raises(IndexError):
        rooms[480_000]
    assert factorflow.dataset("bodies")[0][0].dtype == np.float32


def test_a_folder_has_its_labels_and_can_be_pickled_anywhere(folder, tmp_path, monkeypatch):
    for name, level in [("cat/1", 10), ("dog/1", 20), ("dog/2", 30)]:
        (folder / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), level).save(folder / "pets" / f"{name}.png")
    assert factorflow.dataset("pets").factors.shape == (3, 0)
    pets = factorflow.dataset("pets", 2, set={"data.labels_from": r"(?<kind>\w+)/"})
    monkeypatch.chdir(tmp_path)
    copy = pickle.loads(pickle.dumps(pets))
    assert [(image.max(), *factors) for image, factors in copy] == [(10, 0), (20, 1), (30, 1)]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", multiprocessing.get_all_start_methods())
def test_workers_read_rows_and_score_after_their_parent_has(start):
    rooms = factorflow.dataset("rooms", size=8)
    images, factors = rooms[::997]
    with multiprocessing.get_context(start).Pool(1) as pool:
        one, several = pool.starmap_async(operator.getitem, [(rooms, 997), (rooms, [0, 997])]).get(120)
        scores = pool.apply_async(factorflow.score, (factors, factors, "mig")).get(120)
    np.testing.assert_array_equal([one[0], several[0][1]], [images[1]] * 2)
    assert scores == factorflow.score(factors, factors, "mig")
