import datetime
import io
import itertools
import json
import zipfile
from dataclasses import replace

import numpy as np
import pypdf
import pytest
from PIL import Image

from tests.cases.identifiers import CLINICAL_SENTENCES, LAYOUTS, IdentifierGenerator, split_words
from thyroboard.agreement.published import QUESTIONS, get_published_figures
from thyroboard.cases.archive import (
    encode_export,
    export_case,
    import_case,
    list_exported_texts,
    prepare_export,
)
from thyroboard.cases.deidentification.fields import (
    add_names,
    list_other_texts,
    list_report_texts,
    list_strings,
    list_typed_fields,
    prepare_case,
)
from thyroboard.cases.deidentification.text import MASK, mask_text
from thyroboard.cases.pdf import render_cases_pdf, render_consultation_pdf
from thyroboard.cases.recording import record_study, reopen_result
from thyroboard.cases.repository import load_case, read_library_file, save_case
from thyroboard.cases.schema import MAX_LINE_LENGTH, Case, PackedResult
from thyroboard.meetings import create_meeting, render_minutes_pdf
from thyroboard.schema.assessment import Record
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text

# Every other string of a stored case gets an identifier.
STRUCTURAL_KEYS = {
    *("id", "date", "saved_on", "sex", "side", "kind", "tone", "basis", "modality", "status"),
    *("state", "software_state", "origin", "role", "digest", "files", "evidence", "plain"),
    *("marked", "model_digest", "level", "acr_advice", "ata_pattern"),
}


def read_pdf(content):
    return [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages]


def read_index(content):
    return zipfile.ZipFile(io.BytesIO(content)).read("case.json").decode()


def list_json_strings(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in list_json_strings(item)]
    return [value] if isinstance(value, str) else []


def replace_json_strings(value, make_text):
    if isinstance(value, dict):
        return {
            key: item if key in STRUCTURAL_KEYS else replace_json_strings(item, make_text)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [replace_json_strings(item, make_text) for item in value]
    return make_text() if isinstance(value, str) else value


@pytest.mark.parametrize("seed", [0, 1])
def test_no_identifier_in_any_field_reaches_a_pdf_or_an_export(make_case, seed):
    case = save_case(*make_case("scan", "report", "section"))
    case = case.with_nodule("a", molecular=("RAS",), calls={"AB": {"report": "V"}})
    fixed_words = set(
        split_words(" ".join([case.model_dump_json(), *read_pdf(render_cases_pdf([case]))]))
    )
    generator, layouts = IdentifierGenerator(seed), itertools.cycle(LAYOUTS)
    identifying_words, sentences = set(), []

    def make_text():
        while True:
            text, words = generator.fill_layout(next(layouts))
            sentence = generator.random.choice(CLINICAL_SENTENCES)
            if len(sentence) + len(text) < MAX_LINE_LENGTH:
                identifying_words.update(words)
                sentences.append(sentence)
                return f"{sentence}\n{text}"

    stored = replace_json_strings(case.model_dump(mode="json"), make_text)
    reader, words = generator.fill_layout("{first} {last}")
    stored["nodules"]["a"]["calls"] |= {reader: {"report": "II"}}
    stored["nodules"]["a"]["results"]["section"]["study"]["settings"]["blind_score"] = make_text()
    case = Case.model_validate(stored)
    identifying_words = (identifying_words | words) - fixed_words
    assert len(sentences) > 3 * len(LAYOUTS)

    exported = list_json_strings(json.loads(read_index(export_case(case))))
    section = case.nodules["a"].results["section"]
    packed = PackedResult(section, {section.marked: read_library_file(section.marked)})
    sheets = read_pdf(render_cases_pdf([case])) + read_pdf(render_consultation_pdf(packed, reader))
    assert identifying_words & set(split_words(" ".join(exported + sheets))) == set()
    unmasked = " ".join(read_pdf(render_cases_pdf([case], mask=False)))
    assert len(identifying_words & set(split_words(unmasked))) > 30

    first_lines = [text.split("\n")[0] for text in exported if "\n" in text]
    surviving_count = len(split_words(" ".join(first_lines)))
    assert 0.99 <= surviving_count / len(split_words(" ".join(sentences))) <= 1


def test_a_new_field_is_masked_without_being_registered():
    class Contact(Record):
        lines: list[dict[str, tuple[str, ...]]]

    class ExtendedCase(Case):
        contact: Contact
        attachment: bytes | None = None

    contact = Contact(lines=[{"okafor": ("Mr Okafor",)}])
    case = ExtendedCase(label="New", contact=contact)
    assert "kafor" not in prepare_case(case).model_dump_json()
    assert prepare_case(case).contact.lines == [{MASK * 6: (f"Mr {MASK * 6}",)}]
    with pytest.raises(TypeError, match="bytes"):
        prepare_case(ExtendedCase(label="New", contact=contact, attachment=b"Okafor"))


def test_a_name_found_once_is_masked_throughout_even_if_its_result_is_left_out():
    result = record_study("report", Study(texts=(Text("Surname: Tulip\nBethesda II."),))).result
    case = Case(label="Tulip, repeat", nodules={"a": {"results": {"r": result}}})
    assert mask_text(case.label) == case.label
    export = prepare_export(case, excluded=[("a", "r")])
    assert (export.case.label, list(export.case.iter_results())) == (f"{MASK * 5}, repeat", [])


def test_added_names_are_stored_and_masked_but_never_exported(make_case):
    plain_case = save_case(*make_case("report", "scan", notes="the tulip family"))
    assert "names_to_mask" not in plain_case.model_dump_json()
    save_case(add_names(plain_case, [" Tulip ", "Per"]), seen=plain_case)
    case = save_case(plain_case.with_changes(question="Observe?"), seen=plain_case)
    assert load_case(case.id).names_to_mask == ("Tulip", "Per")
    content = export_case(case, dict.fromkeys(list_exported_texts(case), "TULIP"))
    assert "tulip" not in read_index(content).lower()
    assert '"mm_per_px"' in read_index(content)


def test_readers_stay_distinct_and_initials_stay():
    calls = {name: {"report": "V"} for name in ("Ann Lee", "Bob Ray", "AB", "Li")}
    masked_calls = prepare_case(Case(label="A", nodules={"a": {"calls": calls}})).nodules["a"].calls
    assert [reader.startswith(MASK) for reader in masked_calls] == [True, True, False, True]


def test_the_softwares_own_text_is_not_masked(make_case):
    case, _ = make_case("scan", "section")
    assert prepare_case(case) == case
    for figure in get_published_figures(*QUESTIONS):
        text = " ".join([f"{figure.task}: {figure.cited_text}.", *figure.subjects.values()])
        assert mask_text(text) == text


def test_every_page_says_whether_it_is_masked(make_case, results):
    meeting = create_meeting(datetime.date.today(), [], [save_case(*make_case("report")).id])
    for mask, status in ((True, "are masked"), (False, "NOT MASKED")):
        pages = read_pdf(render_minutes_pdf(meeting, mask=mask, with_cases=True))
        pages += read_pdf(render_consultation_pdf(results["section"], "Okafor", mask=mask))
        assert [status in page for page in pages] == [True] * 3
        assert ("Okafor" in pages[2]) != mask


def test_the_preview_lists_every_text_and_image(make_case):
    export = prepare_export(save_case(*make_case("scan", "report", "section")))
    texts = [text for _, text in list_typed_fields(export.case)]
    texts += list_report_texts(export.case) + list_other_texts(export.case)
    assert set(list_strings(export.case)) <= set(texts)
    previewed = {image.digest for images in export.images.values() for image in images}
    image_digests = {key for key, content in export.files.items() if content[:4] != b"PAR1"}
    assert image_digests - previewed <= {result.plain for result in export.case.iter_results()}


@pytest.mark.parametrize("image_index", [0, 1])
def test_a_blackout_reaches_every_copy_of_the_pixels(make_case, image_index):
    case = save_case(*make_case("section"))
    image = prepare_export(case).images["a", "section"][image_index]
    export = prepare_export(case, blackouts={image.key: [(0.5, 0.5, 0, 0)]})
    (result,) = import_case(encode_export(export)).iter_results()
    for digest in (result.plain, result.marked):
        rgb = np.asarray(Image.open(io.BytesIO(read_library_file(digest))))
        assert rgb[: len(rgb) // 2 - 16, : rgb.shape[1] // 2 - 16].max() < 8
        assert rgb[len(rgb) // 2 + 16 :].mean() > 100
    if image.title != "Card":
        study = reopen_result(result, read_library_file)
        (source,), (evidence,) = study.sources, study.evidence.values()
        assert not source.rgb[:288, :352].any()
        assert len(evidence.objects) > 0
        assert evidence.objects.query("x_px < 352 and y_px < 288").empty
    assert load_case(case.id) == case


def test_text_in_a_table_of_objects_is_masked(results):
    study = reopen_result(results["section"].result, results["section"].files.__getitem__)
    ((digest, evidence),) = study.evidence.items()
    evidence = replace(
        evidence,
        objects=evidence.objects.assign(comment="Mr Okafor"),
        facts=evidence.facts | {"operator": "Mr Okafor"},
    )
    result, files = record_study("histology", replace(study, evidence={digest: evidence}))
    case = save_case(Case(label="A", nodules={"a": {"results": {"r": result}}}), files)
    export = prepare_export(case)
    (exported,) = reopen_result(
        next(export.case.iter_results()), export.files.__getitem__
    ).evidence.values()
    assert {*exported.objects["comment"], exported.facts["operator"]} == {f"Mr {MASK * 6}"}


def test_names_and_a_number_on_the_line_after_their_labels(shared):
    content = (shared.parent / "regressions/reports/identifiers.txt").read_text("utf-8")
    result = record_study("report", Study(texts=(Text(content),))).result
    case = Case(label="A", nodules={"a": {"results": {"r": result}}})
    for output in (read_pdf(render_cases_pdf([case]))[0], read_index(export_case(case))):
        assert [word for word in ("Jane", "Smith", "4471", "Souza") if word in output] == []
        assert "sheets with grooves" in " ".join(output.split())
