import io
import zipfile

import pypdf
import pytest

from thyroboard.cases.archive import export_case, import_case, list_exported_texts, prepare_export
from thyroboard.cases.board import extract_excerpt
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.recording import record_study, reopen_result
from thyroboard.cases.repository import delete_case, load_case, read_library_file, save_case
from thyroboard.cases.schema import Case
from thyroboard.errors import InputError
from thyroboard.modality import get_modality
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text


def read_members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def build_zip(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def read_pages(pdf):
    return [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(pdf)).pages]


def test_export_then_import_on_a_clean_home_gives_the_same_case(make_case, tmp_path, monkeypatch):
    case = save_case(*make_case("report", "section", notes="Τι είναι; αβγ"))
    originals = {
        text.digest: text.content for result in case.iter_results() for text in result.study.texts
    }
    content = export_case(case, originals)
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path / "clean"))
    assert import_case(content) == import_case(content) == load_case(case.id) == case
    save_case(case.with_changes(notes="Ours"), seen=case)
    notices = []
    copy = import_case(content, notices.append)
    assert import_case(content, notices.append).id == copy.id != case.id
    assert ["as a copy" in notices[0], "nothing was added" in notices[1]] == [True, True]
    save_case(copy.with_changes(notes="Edited"), seen=copy)
    assert import_case(content).id == import_case(content).id not in (copy.id, case.id)
    assert load_case(case.id).notes == "Ours"


def test_an_export_names_nobody_and_keeps_its_answers(make_case):
    case = save_case(*make_case("scan", "report", "section"))
    content = export_case(case)
    for word in (b"Nguy", b"Lien", b"04/1971", b"00482913"):
        assert word not in read_members(content)["case.json"]
    copy = import_case(content)
    assert [r.summary for r in copy.iter_results()] == [r.summary for r in case.iter_results()]
    before, after = (
        reopen_result(next(own.iter_results()), read_library_file).sources[0].rgb
        for own in (case, copy)
    )
    assert before[:25].any()
    assert not after[:25].any()
    assert (before[100:250, 100:400] == after[100:250, 100:400]).all()


def test_the_user_can_rewrite_the_text_that_goes_out(make_case):
    case = save_case(*make_case("report"))
    content = export_case(case, dict.fromkeys(list_exported_texts(case), "Grooves."))
    (result,) = import_case(content).iter_results()
    assert (result.study.texts[0].content, result.summary.answer) == ("Grooves.", "Bethesda VI")
    assert b"Discussed" not in read_members(content)["case.json"]


def test_bad_files_are_refused_and_leave_nothing(make_case, empty_home, monkeypatch):
    case = save_case(*make_case("section"))
    files = read_members(export_case(case))
    delete_case(case.id)
    image, index = next(name for name in files if name != "case.json"), files["case.json"]
    evidence_key = next(iter(next(case.iter_results()).study.evidence.values())).encode()
    for content, words in (
        (b"PK", "damaged"),
        (build_zip(files | {"../outside": b""}), "paths that do not belong"),
        (build_zip(files | {"/tmp/outside": b""}), "paths that do not belong"),
        (
            build_zip(files | {"case.json": index.replace(evidence_key, b"../../outside")}),
            "damaged",
        ),
        (build_zip(files | {image: b"changed"}), "damaged"),
        (build_zip({"case.json": index}), "damaged"),
        (build_zip({"case.json": index.replace(b'"format":3', b'"format":4', 1)}), "newer"),
    ):
        with pytest.raises(InputError, match=words):
            import_case(content)
    monkeypatch.setattr("thyroboard.cases.archive.MAX_CASE_BYTES", 10**5)
    with pytest.raises(InputError, match="once unpacked"):
        import_case(build_zip(files))
    remaining = {path.name for path in empty_home.rglob("*") if path.is_file()}
    assert remaining <= {"cases.sqlite", "state.json", "lock", "reserve"}


def test_the_pdf_is_masked_and_markup_stays_text(make_case):
    notes = '#panic("x") *bold* <b>Tiếng Việt</b> $αβγ$ ] '
    case = save_case(*make_case("scan", "report", "section", notes=notes))
    text = " ".join(read_pages(render_cases_pdf([case])))
    assert notes.strip() in text
    assert all(
        words in text for words in ("Bethesda VI", "Basis: literature", "Missing", "Not a medical")
    )
    assert "00482913" not in text
    assert "00482913" in " ".join(read_pages(render_cases_pdf([case], mask=False)))


def test_a_long_case_runs_to_more_pages_at_the_same_size(make_case):
    case = save_case(*make_case("scan", "report", "section"))
    nodules = {f"n{index}": case.nodules["a"] for index in range(12)}
    crowded = case.with_changes(notes="Long. " * 600 + "x" * 300, nodules=nodules)
    sizes_pt, texts = set(), []

    def record_size(text, matrix, text_matrix, _font, size):
        if text.strip():
            sizes_pt.add(abs(size * matrix[0] * text_matrix[0]))

    for page in pypdf.PdfReader(io.BytesIO(render_cases_pdf([crowded]))).pages:
        texts.append(page.extract_text(visitor_text=record_size))
    assert 8 <= min(sizes_pt) < 10
    assert all("Case 1" in text and "are masked" in text for text in texts)
    assert " ".join(" ".join(texts).split()).count("Malignant (Bethesda VI)") == 12


RIGHT = "A. Thyroid, right, FNA: Sheets of cells with frequent grooves. Bethesda VI."
LEFT = "B. Thyroid, left, FNA: Abundant colloid and macrophages. Bethesda II."


@pytest.mark.parametrize("separator", ["\n\n", " "])
@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (("Reviewed.", RIGHT, LEFT), ("grooves", "colloid")),
        ((RIGHT.replace("of cells ", ""), LEFT.replace("and", "and many")), ("grooves", "colloid")),
        ((LEFT,), ("no description", "colloid")),
        ((RIGHT,), ("grooves", "no description")),
    ],
)
def test_each_nodule_quotes_its_own_part_of_an_edited_report(parts, expected, separator):
    text = Text(f"{RIGHT}{separator}{LEFT}")
    keys = get_modality("report").list_nodule_keys(text.content)
    packed = [record_study("report", Study(texts=(text,), settings={"nodule": k})) for k in keys]
    nodules = {f"n{index}": {"results": {"r": one.result}} for index, one in enumerate(packed)}
    export = prepare_export(
        Case(label="Two", nodules=nodules), {text.digest: separator.join(parts)}
    )
    right, left = map(extract_excerpt, export.case.iter_results())
    assert (expected[0] in right, expected[1] in left) == (True, True)
    assert ("colloid" in right, "grooves" in left) == (False, False)
