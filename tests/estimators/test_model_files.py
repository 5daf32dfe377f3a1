import io
import json
import zipfile

import numpy as np
import pytest

from tests import tables
from thyroboard.errors import InputError
from thyroboard.estimators.pipeline import Trees
from thyroboard.estimators.serialization import encode_model, load_model, serialize_model_parts
from thyroboard.training.trainer import train_tabular_model


def build_zip(parts):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_a_model_round_trips(clinic_model):
    loaded, rows = load_model(encode_model(clinic_model)), clinic_model.results.rows
    assert loaded.digest == clinic_model.digest
    np.testing.assert_array_equal(
        loaded.predictor.pipeline.predict_probabilities(rows),
        clinic_model.predictor.pipeline.predict_probabilities(rows),
    )


def test_the_stored_format_1_model_still_opens(request):
    model = load_model(request.path.with_name("format-1") / "tabular.thyromodel")
    stored = model.results.shap.sum(axis=1) + model.predictor.pipeline.predict_probabilities(
        model.predictor.background
    ).mean(axis=0)
    np.testing.assert_allclose(
        model.predictor.pipeline.predict_probabilities(model.results.rows[model.results.explained]),
        stored,
        atol=1e-4,
    )


def test_no_name_gets_into_the_file_whatever_its_column_is_called(tmp_path):
    table = tables.generate_clinic_table().assign(
        who=lambda own: own["patient"], seen_with=["Surname A", "Surname B"] + ["alone"] * 58
    )
    model = train_tabular_model(
        tables.build_table_dataset(table, tmp_path), tables.RECIPE, "x", "baseline"
    )
    assert not any(b"Surname" in part for part in serialize_model_parts(model).values())


def test_damage_anywhere_gives_a_clear_error(clinic_model):
    content, parts = encode_model(clinic_model), serialize_model_parts(clinic_model)
    flipped = bytearray(content)
    flipped[len(content) // 2] ^= 0xFF
    damaged = [b"", content[:-200], bytes(flipped), build_zip({"card.json": parts["card.json"]})]
    for name in ("predictor.json", "results.json"):
        for key, value in json.loads(parts[name]).items():
            if isinstance(value, list) and key not in ("leaderboard", "names", "background"):
                damaged.append(
                    build_zip(
                        parts | {name: json.dumps(json.loads(parts[name]) | {key: value[:-1]})}
                    )
                )
    for file in damaged:
        with pytest.raises(InputError, match="damaged"):
            load_model(file)
    with pytest.raises(InputError, match="newer Thyroboard"):
        load_model(build_zip(parts | {"card.json": '{"format": 2}'}))


@pytest.mark.parametrize("children", [[0, 1], [1, 9]])
def test_a_tree_that_loops_or_leaves_its_arrays_is_refused(children):
    with pytest.raises(ValueError, match="out of order or outside 0 to 1"):
        Trees(
            roots=[0],
            features=[0, -1],
            thresholds=[0, 0],
            children=[children, [0, 0]],
            shares=np.eye(2),
        )
