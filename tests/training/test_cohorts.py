import numpy as np
import pandas as pd
import pytest

from tests import images, tables
from thyroboard.errors import InputError
from thyroboard.histology import measurement
from thyroboard.histology.recipes.bohland import FEATURES_RECIPE
from thyroboard.io.images import encode_png, read_image
from thyroboard.training.cohort import Choices, read_cohort
from thyroboard.training.dataset import build_dataset
from thyroboard.training.review import review_cohort
from thyroboard.training.splits import build_outer_splits, split_leave_pair_out
from thyroboard.training.trainer import train_tabular_model


def load_review_of(path, **choices):
    return review_cohort(
        read_cohort(path, FEATURES_RECIPE, Choices(**choices)), FEATURES_RECIPE, Choices(**choices)
    )


def save_image(path, seed, side_px=40, mpp=0.25):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        encode_png(
            np.random.default_rng(seed).integers(0, 255, (side_px, side_px, 3), np.uint8), mpp
        )
    )


def test_a_zip_of_directories_is_measured_once(cohort_zip, tmp_path, monkeypatch):
    (tmp_path / "c.zip").write_bytes(cohort_zip)
    found = load_review_of(tmp_path / "c.zip")
    assert found.mapping == {"adenoma": "not PTC-like", "ptc": "PTC-like"}
    assert found.counts["patients"].to_dict() == {"not PTC-like": 6, "PTC-like": 6}
    assert list(found.left_out["name"]) == ["ptc/Surname1/2.png"]
    first = build_dataset(found, FEATURES_RECIPE)
    assert first.table.shape == (12, 72)
    monkeypatch.setattr(measurement, "measure_field", None)
    (tmp_path / "c.zip").rename(tmp_path / "moved.zip")
    pd.testing.assert_frame_equal(
        build_dataset(load_review_of(tmp_path / "moved.zip"), FEATURES_RECIPE).table, first.table
    )


def test_a_table_of_files_with_every_fault(tmp_path):
    for seed, name in enumerate("abcdefg"):
        save_image(tmp_path / "Bilder" / f"é{name}.png", seed)
    save_image(tmp_path / "Bilder" / "copy.png", 0)
    rows = [
        ("Bilder/éa.png", "007", "", "niftp"),
        ("bilder\\ÉB.PNG", "7", "", "Follicular  Adenoma"),
        ("C:\\Users\\x\\Bilder\\éc.png", "8", "left", "PTC"),
        ("éd", "8", "right", "FA"),
        ("Bilder/copy.png", "9", "", "NIFTP"),
        ("Bilder/ée.png", "10", "", "PTC"),
        ("Bilder/éf.png", "10", "", "FTC"),
        ("Bilder/ég.png", "11", "", "medullary"),
        ("elsewhere/éa.png", "12", "", "PTC"),
    ]
    found = tables.review_table(
        pd.DataFrame(rows, columns=["File name", "Patient ID", "Nodule", "DX"]),
        tmp_path,
        FEATURES_RECIPE,
    )
    assert list(found.entries["case"]) == ["007", "7", "8 / left", "8 / right"]
    assert list(found.entries["label"]) == ["PTC-like", "not PTC-like"] * 2
    assert list(pd.factorize(found.entries["group"])[0]) == [0, 1, 2, 2]
    causes = [
        "duplicate of Bilder/éa.png",
        "two labels",
        "two labels",
        "in no class",
        "no such file",
    ]
    assert all(
        cause in reason for cause, reason in zip(causes, found.left_out["reason"], strict=True)
    )
    assert (
        load_review_of(tmp_path, classes={"MEDULLARY": "not ptc-like"}).entries["label"].iloc[-1]
        == "not PTC-like"
    )


@pytest.mark.parametrize(
    ("difference", "named"), [({"side_px": 60}, "image size"), ({"mpp": 0.5}, "scale"), ({}, None)]
)
def test_a_size_or_scale_that_gives_the_class_away(tmp_path, difference, named):
    for number in range(20):
        save_image(
            tmp_path / ["FA", "PTC"][number % 2] / str(number) / "1.png",
            number,
            **(difference if number % 2 else {}),
        )
    assert [notice.split(" alone")[0] for notice in load_review_of(tmp_path).notices] == [
        f"The {named}"
    ] * bool(named)


def test_without_patients_near_identical_real_images_share_a_fold(shared, tmp_path):
    paths = sorted((shared / "histology/monuseg/test/images").iterdir())[:6]
    (tmp_path / "FA").mkdir()
    for number, path in enumerate(paths):
        rgb = read_image(path).rgb[:600, :600]
        copies = [
            rgb,
            np.rot90(images.compress_jpeg(rgb, 60)),
            rgb[::2, ::-2],
            rgb[8:, 8:] // 10 * 9,
        ]
        for copy, image in enumerate(
            [*copies, images.simulate_eyepiece(read_image(path).rgb[400:, 400:])[0]]
        ):
            (tmp_path / "FA" / f"{number}-{copy}.png").write_bytes(encode_png(image))
    found = load_review_of(tmp_path)
    assert found.unit == "image"
    assert "per image" in found.notices[0]
    groups = pd.factorize(found.entries["group"])[0].reshape(6, 5)
    np.testing.assert_array_equal(groups, np.arange(6)[:, None] * 2 + [0, 0, 0, 0, 1])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (tables.generate_clinic_table().assign(diagnosis="benign"), "only one class, “benign”"),
        (tables.generate_clinic_table(3), "at least 5 patients in each class"),
        (tables.generate_clinic_table().assign(patient=["a", "b", "c"] * 20), "“benign” has 3"),
        (
            tables.generate_clinic_table()[["patient", "diagnosis"]].assign(size=4),
            "No column is left",
        ),
        (
            tables.generate_clinic_table().rename(columns={"diagnosis": "mal"}),
            "Which column holds the diagnosis",
        ),
    ],
)
def test_a_cohort_that_cannot_be_learned_from_says_why(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        train_tabular_model(
            tables.build_table_dataset(table, tmp_path), tables.RECIPE, "x", "baseline"
        )


def test_a_repeated_row_counts_once(tmp_path):
    found = tables.review_table(tables.generate_clinic_table().iloc[[*range(60), 3]], tmp_path)
    assert found.left_out[["name", "reason"]].values.tolist() == [
        ["row 62", "A duplicate of an earlier row."]
    ]


def test_constant_identifying_and_telling_columns_are_named(tmp_path):
    table = tables.generate_clinic_table().assign(
        site=1, MRN=np.arange(60) ** 2, note=[f"text {i}" for i in range(60)]
    )
    table["surgery"] = np.where(table["diagnosis"] == "benign", "no", "yes")
    notices = " ".join(tables.review_table(table, tmp_path).notices)
    assert all(
        words in notices
        for words in (
            "constant or empty: site",
            "identifier or date: MRN",
            "categories: note",
            "it: surgery",
        )
    )
    features = tables.build_table_dataset(table, tmp_path, ignore=("Surgery",)).list_features()
    assert [feature.name for feature in features] == ["age", "size_mm", "TSH", "margin"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "scheme", ["folds", "leave-one-patient-out", "leave-one-of-each-class-out"]
)
def test_splits_keep_patients_whole_and_test_every_case(scheme, seed):
    rng = np.random.default_rng(seed)
    patients = rng.integers(0, 25, 70)
    labels = (patients % 3 + (rng.random(70) < 0.1)) % 3
    made = build_outer_splits(scheme, labels, patients, seed)
    assert set(np.concatenate([test for _, test in made])) == set(range(70))
    for train_on, test in made:
        assert not set(patients[train_on]) & set(patients[test])
        assert len(train_on) + len(test) == 70


def test_leave_one_of_each_out_gives_every_pair():
    labels = np.array([0, 0, 0, 1, 1])
    pairs = {tuple(test) for _, test in split_leave_pair_out(labels, np.arange(5))}
    assert pairs == {(a, b) for a in range(3) for b in (3, 4)}


def test_a_row_number_is_not_taken_for_the_patient_nor_a_name_for_a_feature(tmp_path):
    table = tables.generate_clinic_table().drop(columns="patient")
    table = table.assign(
        id=range(60),
        LastName=[f"N{i % 20}" for i in range(60)],
        DateOfBirth=19500101 + np.arange(60) ** 2,
    )
    dataset = tables.build_table_dataset(table, tmp_path)
    assert dataset.cases["group"].nunique() == 20
    assert [feature.name for feature in dataset.list_features()] == [
        "age",
        "size_mm",
        "TSH",
        "margin",
    ]
    spaced = tables.generate_clinic_table().assign(
        patient=[f"AB{' ' * (i // 30)}{i % 30}" for i in range(60)]
    )
    assert tables.build_table_dataset(spaced, tmp_path).cases["group"].nunique() == 30
