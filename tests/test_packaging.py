import json
import os
import subprocess
import sys
import zipfile

import pytest

from thyroboard import histology
from thyroboard.io.images import encode_png
from thyroboard.paths import APP_DIRECTORY


@pytest.mark.figures
def test_the_wheel_is_whole_and_gives_the_same_result_elsewhere(florid, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=APP_DIRECTORY, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    needed = (
        "app.py",
        ".streamlit/config.toml",
        "models/nuclei/model.onnx",
        "pages/components/viewer/viewer.js",
    )
    assert {f"thyroboard/_app/{name}" for name in needed} <= names
    assert not [
        name for name in names if name.endswith((".pt", ".pyc", ".webp", ".png", "secrets.toml"))
    ]

    (tmp_path / "a.png").write_bytes(encode_png(florid.source.rgb, 0.25))
    script = (
        "import sys; sys.modules['torch'] = sys.modules['skimage'] = None\n"
        "from thyroboard import histology, paths\n"
        "print(paths.APP_DIRECTORY, histology.assess('a.png').model_dump_json(), sep='\\n')"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "THYROBOARD_HOME": str(tmp_path)}
    directory, result = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, text=True
    ).splitlines()
    assert directory == str(tmp_path / "site/thyroboard/_app")
    assert json.loads(result)["measurements"] == histology.assess(tmp_path / "a.png").measurements
