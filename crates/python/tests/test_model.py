import pathlib

import numpy as np
import pytest
from PIL import Image

import factorflow


def pictures(folder):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(pathlib.Path(folder).glob("*.png"))])


def test_python_and_the_shell_give_the_same(model, rows, shell):
    images, factors = rows
    np.savez("rows.npz", images=images, factors=factors)
    shell("train smoke --set data.source=rows.npz --out shell --seed 3 --set train.steps=20")
    weights = "checkpoints/step-00000020/weights.safetensors"
    assert (model.folder / weights).read_bytes() == pathlib.Path("shell", weights).read_bytes()

    shell("encode shell --out codes.npy")
    codes = model.encode(images)
    np.testing.assert_array_equal(codes, np.load("codes.npy"))
    pathlib.Path("pairs.csv").write_text("source,target\n0,8\n1,9\n")
    for index, (command, made) in enumerate(
        [
            ("swap shell --pairs pairs.csv --units 0+3", model.swap(images[:2], images[8:10], units=[0, 3])),
            ("swap shell --pairs pairs.csv --units 1 --invert", model.swap(images[:2], images[8:10], 1, invert=True)),
            ("decode shell --codes codes.npy --solver-steps 2", model.decode(codes, solver_steps=2)),
            ("sample shell --count 3 --seed 4", model.sample(3, seed=4)),
            ("traverse shell --input 5 --frames 3", np.concatenate(model.traverse(images[5], frames=3))),
        ]
    ):
        shell(f"{command} --out made{index}")
        np.testing.assert_array_equal(made, pictures(f"made{index}"), command)

    scores = model.evaluate(["mig", "swap"], data="rows.npz", count=4)
    assert scores == shell("evaluate shell --metrics mig,swap --count 4 --json")["scores"]
    assert scores.protocol["model"]["step"] == 20


def test_images_come_in_any_order_stride_or_number_type(model, rows):
    images = rows[0][:6]
    expected = model.encode(images)
    for given in [
        np.asfortranarray(images),
        images[::-1].copy()[::-1],
        images.tolist(),
        images.astype(">i4"),
        images / 255,
        (images / 127.5 - 1).astype(np.float32).transpose(0, 3, 1, 2),
        list(map(Image.fromarray, images)),
    ]:
        np.testing.assert_array_equal(model.encode(given), expected)
    np.testing.assert_array_equal(model.encode(images[2]), expected[2:3])
    assert model.swap(images, images[0].repeat(2, 0).repeat(2, 1), []).shape == images.shape


def test_a_run_resumes_and_loads(model, rows):
    factorflow.train("smoke", np.asfortranarray(rows[0]), "halves", 3, set={"train.steps": 10})
    resumed = factorflow.train("smoke", rows[0], "halves", 3, set={"train.steps": 20})
    np.testing.assert_array_equal(resumed.sample(2), factorflow.load("python").sample(2))
    tuned = factorflow.train("smoke", rows[0], "tuned", set={"from": model.folder, "data.holdout": 0.1})
    assert len(tuned.held_out) == 30 and factorflow.load("tuned", checkpoint="best").step in (10, 20, 30)


def test_errors_are_exceptions_with_the_commands_messages(model, rows):
    images = rows[0][:4]
    for call, message in [
        (lambda: factorflow.train("smoke", set={"train.step": 3}), "nearest valid key is `train.steps`"),
        (lambda: factorflow.train("smoke", out="python"), "different experiment"),
        (lambda: factorflow.train("smoke", device="abacus"), "abacus"),
        (lambda: factorflow.load("nowhere"), "is not a run"),
        (lambda: model.evaluate(set={"data.labels": "absent.csv"}), r"absent\.csv"),
        (lambda: model.swap(images, images, [9]), "unit 9"),
        (lambda: model.swap(images, images, [-1]), "0 or more"),
        (lambda: model.swap(images, images[:3], 0), "4 sources and 3 targets"),
        (lambda: model.encode(images[:0]), "images.npy"),
        (lambda: model.encode(np.full((2, 16, 16, 3), np.nan)), "NaN|finite"),
        (lambda: model.decode(np.zeros((2, 5))), "has the shape"),
        (lambda: model.decode(np.full((2, 4, 8), np.inf)), "finite"),
        (lambda: model.sample(0), "count is 0"),
        (lambda: model.sample(1, steps=3), "solver_steps"),
        (lambda: model.traverse(images, 0), "one image"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(OSError, match=r"config\.toml"):
        factorflow.train("smoke", out="python/config.toml/run")


def test_the_command_starts_itself_for_a_study(shell):
    study = 'datasets = ["rooms"]\nseeds = [0]\nscores = ["reconstruction"]\nmethods = [{ preset = "smoke" }]'
    pathlib.Path("study.toml").write_text(study)
    assert "(n=1)" in shell("study study.toml")
    assert "Usage: factorflow" in shell("trian", code=2)
