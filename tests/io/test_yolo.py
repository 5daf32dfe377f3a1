import numpy as np
import pytest

from thyroboard.errors import InputError
from thyroboard.io.yolo import encode_boxes, read_boxes, read_yolo_directory

BOX = "0 0.5 0.25 0.2 0.1"
CORNERS = [[0.4, 0.2, 0.6, 0.3]]


def read_directory(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    images, problems = read_yolo_directory(tmp_path)
    return {image.name: image for image in images}, problems


@pytest.mark.parametrize(
    "text",
    [
        BOX,
        f"\r\n  {BOX} \r\n\r\n",
        BOX.replace(" ", "\t"),
        BOX.replace(" ", ","),
        BOX.replace(" ", ", "),
        "0;0,5;0,25;0,2;0,1",
        "0 0,5 0,25 0,2 0,1",
        "Groove 0.5 0.25 0.2 0.1",
        f"{BOX} 0.93",
        "0 0.4 0.2 0.6 0.25 0.5 0.3",
    ],
)
def test_a_box_however_it_is_written(text):
    boxes, problems = read_boxes(text, ["groove"])
    np.testing.assert_allclose(boxes, CORNERS)
    assert problems == []


def test_each_fault_is_named_by_line_and_the_rest_is_kept():
    lines = [
        BOX,
        BOX,
        "0 0.5 0.5 0 0.1",
        "0 0.952 0.5 0.1 0.1",
        "0 320 200 30 30",
        "7 0.1 0.1 0.1 0.1",
    ]
    lines += ["1 0.2 0.8 0.1 0.1", "2 0.8 0.8 0.1 0.1", "0 nan 0.1 0.1 0.1"]
    boxes, problems = read_boxes("\n".join(lines), ["groove", "grove", "no groove"])
    expected = [
        "repeats",
        "empty",
        "Clipped",
        "outside",
        "no class 7",
        "taken for",
        "class is",
        "numbers",
    ]
    assert [line for line, _ in problems] == list(range(2, 10))
    assert all(words in text for words, (_, text) in zip(expected, problems, strict=True))
    np.testing.assert_allclose(boxes, [*CORNERS, [0.902, 0.45, 1, 0.55], [0.15, 0.75, 0.25, 0.85]])


def test_written_boxes_read_back():
    assert encode_boxes(np.array([[80, 20, 120, 30]]), (100, 200, 3)).split() == [
        *(b"0", b"0.500000", b"0.250000", b"0.200000", b"0.100000")
    ]


def test_labelimg_tells_no_grooves_from_unlabelled(tmp_path):
    images, problems = read_directory(
        tmp_path,
        {
            "classes.txt": "dog\nNuclear Groove\n",
            **{f"S1_{name}.JPG": b"" for name in ("a", "b", "c", "d")},
            "s1_a.txt": f"1{BOX[1:]}".encode("utf-8-sig"),
            "S1_b.txt": "",
            "S1_d.txt": "<annotation>",
            "S2_a.png": b"",
            "S2_a.txt": f"1{BOX[1:]}".encode("utf-16"),
            "stray.txt": BOX,
        },
    )
    found = {name: (p.slide, len(p.boxes)) for name, p in images.items()}
    assert found == {"S1_a.JPG": ("s1", 1), "S1_b.JPG": ("s1", 0), "S2_a.png": ("s2", 1)}
    assert {problem.file for problem in problems} == {
        "stray.txt",
        "S1_c.JPG",
        "S1_d.JPG",
        "S1_d.txt",
    }


def test_roboflows_copies_and_its_split_do_not_part_a_slide(tmp_path):
    files = {"data.yaml": "names: ['groove']", "README.roboflow.txt": "Exported"}
    for split, name in (
        ("train", "a_1_jpg.rf.01"),
        ("train", "a_1_jpg.rf.02"),
        ("valid", "a_2_jpg.rf.03"),
        ("test", "b_1_jpg.rf.04"),
    ):
        files |= {f"{split}/images/{name}.jpg": b"", f"{split}/labels/{name}.txt": BOX}
    images, problems = read_directory(tmp_path, files)
    assert problems == []
    assert sorted(image.slide for image in images.values()) == ["a", "a", "a", "b"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.png": b""}, "no picture with a YOLO label"),
        ({"a.png": b"", "a.txt": BOX, "classes.txt": "cat\ndog"}, "Which class is the groove"),
        ({"a.png": b"", "a.txt": BOX, "data.yaml": "[["}, "does not list the classes"),
        ({"a.png": b"", "a.txt": f"{BOX}\n" * 5001}, "5,000"),
    ],
)
def test_a_directory_that_cannot_be_used_names_the_cause(tmp_path, files, words):
    with pytest.raises(InputError, match=words):
        read_directory(tmp_path, files)


@pytest.mark.parametrize("other", ["NonGroove", "nongroove", "NoGrooves", "not_grooved"])
def test_a_negated_class_is_not_a_groove(other):
    labels = read_boxes("0 0.2 0.2 0.1 0.1\n1 0.7 0.7 0.1 0.1", ["groove", other])
    assert len(labels.boxes) == 1
