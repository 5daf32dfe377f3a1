"""Each format gives the text that its viewer shows, or an error that names the cause."""

import base64
import io
import random
import textwrap
import zipfile
import zlib
from xml.sax.saxutils import escape

import docx
import fpdf
import openpyxl
import pypdf
import pytest
from PIL import Image
from pypdf.generic import (
    ArrayObject,
    DictionaryObject,
    FloatObject,
    NameObject,
    TextStringObject,
)

from thyroboard import reports
from thyroboard.errors import InputError
from thyroboard.io.documents import read_reports
from thyroboard.io.files import MAX_DOCUMENT_DEPTH, MAX_MARKUP_BYTES, MAX_PDF_CONTENT_BYTES
from thyroboard.io.tables import read_table
from thyroboard.synthetic.reports import EXAMPLES

REPORT = EXAMPLES["Two nodules"].content
TITLE = "Thyroid FNA.\nMicroscopic description:"
MSH = "MSH|^~\\&|LIS|LAB|||20260101||ORU^R01|1|P|2.5\rPID|1||000111||DOE^JANE\rOBR|1||C1\r"
RELATIONSHIP = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def read_text(content):
    (text,) = read_reports(content, "report")
    return text.content


def summarize_text(text):
    return [
        (a.measurements["bethesda"], {f.name: f.state for f in a.findings})
        for a in reports.assess(text)
    ]


def build_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{escape(text)}</w:t></w:r>"


def build_paragraphs(text, properties=""):
    lines = text.split("\n")
    return "".join(f"<w:p><w:pPr>{properties}</w:pPr>{build_run(x)}</w:p>" for x in lines)


def build_word(body, **parts):
    """Return a minimal .docx. Each of `parts` is the content of the part of that type."""

    def build_relationships(targets):
        links = (
            f'<Relationship Id="{x}" Type="{RELATIONSHIP}/{x}" Target="{x}.xml"/>' for x in targets
        )
        return f"<Relationships>{''.join(links)}</Relationships>"

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("_rels/.rels", build_relationships(["officeDocument"]))
        archive.writestr("_rels/officeDocument.xml.rels", build_relationships(parts))
        for name, xml in (parts | {"officeDocument": f"<w:body>{body}</w:body>"}).items():
            archive.writestr(f"{name}.xml", f'<w:part xmlns:w="w">{xml}</w:part>')
    return buffer.getvalue()


def build_pdf(pages, header="", draw=None):
    document = fpdf.FPDF(format=(148, 210))
    document.set_font("helvetica", size=8)
    for number, page in enumerate(pages, 1):
        document.add_page()
        if header:
            document.text(10, 200, f"Confidential. Page {number} of {len(pages)}")
        document.multi_cell(125, 4, f"{header}{page}", align="L", new_x="LMARGIN")
    if draw:
        draw(document)
    return bytes(document.output())


def build_rtf(body):
    return (r"{\rtf1\ansi{\fonttbl{\f0 Arial;}{\f1\fcharset238 Arial;}}" + body + "}").encode()


def build_hl7(lines):
    return (MSH + "".join(f"OBX|1|TX|REP||{line}||||||F\r" for line in lines)).encode()


def save_to_bytes(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def build_paged_word(pages):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Specimen: C27-00412"
    for page in pages:
        first, *_ = [document.add_paragraph(line) for line in page.split("\n")]
        first.paragraph_format.page_break_before = page is not pages[0]
    return save_to_bytes(document)


def split_pages(seed):
    generator = random.Random(seed)
    report = generator.choice([REPORT, *(text.content for text in EXAMPLES.values())])
    width = generator.randint(60, 85)
    lines = [part for line in report.splitlines() for part in textwrap.wrap(line, width) or [""]]
    breaks = sorted(generator.sample(range(1, len(lines)), min(len(lines) - 1, 1 + seed % 3)))
    bounds = zip([0, *breaks], [*breaks, None], strict=True)
    return report, ["\n".join(lines[start:end]) for start, end in bounds]


@pytest.mark.parametrize("seed", range(8))
def test_every_format_gives_the_same_assessment(seed):
    report, pages = split_pages(seed)
    header = "General Hospital\nSpecimen: C27-00412\n"
    rtf_pages = (page.replace("\n", "\\par\n") for page in pages)
    files = {
        "text": "\f".join(f"{header}{x}\nPage {i}" for i, x in enumerate(pages, 1)).encode(),
        "word": build_paged_word(pages),
        "rtf": build_rtf(r"{\header Specimen: C27-00412\par}" + r"\page ".join(rtf_pages)),
        "hl7": build_hl7("\n".join(pages).split("\n")),
        "pdf": build_pdf(pages, header),
    }
    results = {name: summarize_text(read_text(content)) for name, content in files.items()}
    assert results == dict.fromkeys(files, summarize_text(report))


NO, GROOVES = build_run("No "), build_run("grooves.")
BEGIN, SEPARATE, END = (
    f'<w:r><w:fldChar w:fldCharType="{kind}">{{}}</w:fldChar></w:r>'
    for kind in ("begin", "separate", "end")
)
TEXT_BOX = f"<w:txbxContent><w:p>{NO}{GROOVES}</w:p></w:txbxContent>"
DROP_DOWN = (
    '<w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="Many "/>'
    '<w:listEntry w:val="No "/></w:ddList></w:ffData>'
)
WORD_BODIES = {
    "insertion": f"<w:p><w:ins>{NO}</w:ins><w:del>{build_run('Many ')}</w:del>{GROOVES}</w:p>",
    "move": f"<w:p><w:moveTo>{NO}</w:moveTo>{GROOVES}<w:moveFrom>{NO}</w:moveFrom></w:p>",
    "deleted mark": f"<w:p><w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{NO}</w:p><w:p>{GROOVES}</w:p>",
    "control": f"<w:p><w:sdt><w:sdtContent>{NO}</w:sdtContent></w:sdt>{GROOVES}</w:p>",
    "block control": f"<w:sdt><w:sdtContent><w:p>{NO}{GROOVES}</w:p></w:sdtContent></w:sdt>",
    "text box": f"<w:p><w:r><Choice>{TEXT_BOX}</Choice><Fallback>{TEXT_BOX}</Fallback></w:r></w:p>",
    "hidden": f"<w:p>{NO}{GROOVES}{build_run('Papillae.', '<w:vanish/>')}</w:p>",
    "hidden style": f"""<w:p>{NO}{GROOVES}{build_run("Few", '<w:rStyle w:val="b"/>')}</w:p>""",
    "field": f"<w:p>{BEGIN}{build_run('IF')}{SEPARATE}{NO}{END}{GROOVES}</w:p>",
    "drop-down": f"<w:p>{BEGIN.format(DROP_DOWN)}{END}{GROOVES}</w:p>",
}


@pytest.mark.parametrize("case", WORD_BODIES)
def test_word_gives_the_visible_text(case):
    styles = (
        '<w:style w:styleId="a"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:styleId="b"><w:basedOn w:val="a"/></w:style>'
    )
    assert read_text(build_word(WORD_BODIES[case], styles=styles)) == "No grooves."


def test_an_unfilled_control_is_not_a_present_finding():
    control = "<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr></w:sdt>"
    body = f"{build_paragraphs(TITLE + ' Sheets.')}<w:p>{build_run('Grooves: ')}{control}</w:p>"
    ((_, findings),) = summarize_text(read_text(build_word(body)))
    assert findings["sheets"] == "present" != findings.get("grooves")


def test_automatic_letters_continue_and_restart():
    numbering = (
        '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:numFmt w:val="upperLetter"/>'
        '<w:lvlText w:val="%1."/></w:lvl></w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>'
    )
    body = "".join(
        build_paragraphs("Right\nLeft", f'<w:numPr><w:numId w:val="{list_id}"/></w:numPr>')
        for list_id in (1, 2)
    )
    lines = read_text(build_word(body, numbering=numbering)).splitlines()
    assert lines == ["A. Right", "B. Left"] * 2


def build_word_table(rows):
    cells = ("".join(f"<w:tc>{build_paragraphs(x)}</w:tc>" for x in row) for row in rows)
    table = "".join(f"<w:tr>{row}</w:tr>" for row in cells)
    return build_word(f"{build_paragraphs(TITLE)}<w:tbl>{table}</w:tbl>")


def build_rtf_table(rows):
    cells = ("".join(rf"\pard\intbl {cell}\cell" for cell in row) for row in rows)
    table = "".join(rf"\trowd{row}\row" for row in cells)
    return build_rtf(TITLE.replace("\n", r"\par ") + rf"\par{table}\pard")


def build_pdf_table(rows, borders="ALL"):
    def draw_table(document):
        with document.table(rows, borders_layout=borders, text_align="LEFT"):
            pass

    return build_pdf([TITLE], draw=draw_table)


CHECKLIST = [["Feature", "Present", "Absent"], ["Grooves", "", "X"], ["Papillae", "X", ""]]
ONE_NODULE = [(None, {"grooves": "absent", "papillae": "present"})]
TWO_NODULES = [(6, {"grooves": "present"}), (2, {"grooves": "absent"})]
BY_NODULE = [
    ["", "Nodule 1 (right lobe)", "Nodule 2 (left lobe)"],
    ["Microscopy", "Nuclear grooves are seen.", "No grooves."],
    ["Diagnosis", "Malignant (Bethesda VI)", "Benign (Bethesda II)"],
]
TABLES = {
    "four columns": ([["Grooves", "Absent", "Papillae", "Present"]], ONE_NODULE),
    "checklist": (
        [*CHECKLIST, ["Sheets", "", ""]],
        [(None, ONE_NODULE[0][1] | {"sheets": "uncertain"})],
    ),
    "numbered checklist": (
        [[number, *row] for number, row in zip(("#", "1", "2"), CHECKLIST, strict=True)],
        ONE_NODULE,
    ),
    "checklist with a legend": (
        [["Nuclei", "Present (+)", "Absent (-)"], *CHECKLIST[1:]],
        ONE_NODULE,
    ),
    "checklists side by side": ([CHECKLIST[0] * 2, CHECKLIST[1] + CHECKLIST[2]], ONE_NODULE),
    "checklist with a second header": (
        [*CHECKLIST[:2], ["Architecture", "Absent", "Present"], ["Papillae", "", "X"]],
        ONE_NODULE,
    ),
    "checklist per nodule": (
        [
            ["", "Nodule 1", "", "Nodule 2", ""],
            ["Feature", *["Present", "Absent"] * 2],
            ["Grooves", "X", "", "", "X"],
        ],
        [(None, {"grooves": "present"}), (None, {"grooves": "absent"})],
    ),
    "checklist in other words": (
        [["Feature", "Found", "Not found"], *CHECKLIST[1:]],
        ONE_NODULE,
    ),
    "grades": (
        [["Feature", "0", "1+", "2+"], ["Grooves", "X", "", ""], ["Papillae", "", "", "X"]],
        ONE_NODULE,
    ),
    "options": (
        [["Grooves", "[ ] Present", "[x] Absent"], ["Papillae", "[x] Present", "[ ] Absent"]],
        ONE_NODULE,
    ),
    "marks": ([["Grooves", ""], ["Papillae", "X"]], ONE_NODULE),
    "results": ([["Finding", "Result"], ["Grooves", "No"], ["Papillae", "Yes"]], ONE_NODULE),
    "column per finding": ([["Grooves", "Papillae"], ["Absent", "Present"]], ONE_NODULE),
    "column per nodule": (BY_NODULE, TWO_NODULES),
    "row per nodule": (list(map(list, zip(*BY_NODULE, strict=True))), TWO_NODULES),
    "findings per nodule": (
        [BY_NODULE[0], ["Grooves", "Present", "Absent"], BY_NODULE[2]],
        TWO_NODULES,
    ),
}


@pytest.mark.parametrize("build_table", [build_word_table, build_rtf_table, build_pdf_table])
@pytest.mark.parametrize("case", TABLES)
def test_tables_keep_their_row_and_column_meaning(case, build_table):
    rows, expected = TABLES[case]
    text = read_text(build_table(rows))
    assert summarize_text(text) == expected, text


@pytest.mark.parametrize("case", ["four columns", "checklist", "column per nodule"])
def test_pdf_tables_need_no_borders(case):
    rows, expected = TABLES[case]
    assert summarize_text(read_text(build_pdf_table(rows, "NONE"))) == expected


@pytest.mark.parametrize("borders", ["ALL", "NONE", "HORIZONTAL_LINES"])
@pytest.mark.parametrize("top_mm", [172, 180])
@pytest.mark.parametrize("case", ["checklist", "findings per nodule"])
def test_a_pdf_table_keeps_its_header_across_pages(case, top_mm, borders):
    rows, expected = TABLES[case]

    def draw_table(document):
        document.text(70, 203, "Page 1")
        document.set_y(top_mm + 2)
        with document.table(rows, repeat_headings=0, borders_layout=borders, text_align="LEFT"):
            pass

    content = build_pdf([TITLE], draw=draw_table)
    assert rows[2][0] in pypdf.PdfReader(io.BytesIO(content)).pages[1].extract_text()
    assert summarize_text(text := read_text(content)) == expected, text


@pytest.mark.parametrize("borders", ["ALL", "NONE"])
def test_a_pdf_checklist_continues_after_a_subheading(borders):
    def draw_table(document):
        with document.table(borders_layout=borders, text_align="LEFT") as table:
            table.row(CHECKLIST[0])
            table.row(CHECKLIST[2])
            table.row().cell("NUCLEI", colspan=3)
            table.row(["Nuclear\ngrooves", "", "X"])

    assert summarize_text(text := read_text(build_pdf([TITLE], draw=draw_table))) == ONE_NODULE, (
        text
    )


def replace_page_content(data, *filters):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(build_pdf([TITLE, TITLE])))
    stream = writer.pages[1]["/Contents"].get_object()
    stream._data, stream[NameObject("/Filter")] = data, ArrayObject(map(NameObject, filters))
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


def test_pdf_streams_are_limited_and_checked(monkeypatch):
    spaces = zlib.compress(b" " * (MAX_PDF_CONTENT_BYTES + 1))
    with pytest.raises(InputError, match="bytes of page content"):
        read_text(replace_page_content(spaces, "/FlateDecode"))
    for damaged in (spaces[:200], b"x\x9c\xff\xff"):
        with pytest.raises(InputError, match="damaged"):
            read_text(replace_page_content(damaged, "/FlateDecode"))
    monkeypatch.setattr("thyroboard.io.pdf_streams.MAX_DOCUMENT_BYTES", 2**20)
    with pytest.raises(InputError, match="in this PDF unpacked"):
        read_text(replace_page_content(zlib.compress(spaces), "/FlateDecode", "/FlateDecode"))


def test_drawn_check_boxes_in_a_pdf():
    def draw_boxes(document):
        for y, label in ((40, "Grooves"), (46, "Papillae")):
            document.rect(10, y, 3, 3)
            document.text(14, y + 2.5, label)
        document.line(10, 46, 13, 49)

    assert read_text(build_pdf([TITLE], draw=draw_boxes)) == f"{TITLE}\n☐ Grooves\n☒ Papillae"


@pytest.mark.parametrize(
    ("checklist", "grooves"),
    [
        ("Feature\tPresent\tAbsent\nGrooves\t\tX\nPapillae\tX", "absent"),
        ("Feature\tPresent\tAbsent\nGrooves\t\t\tX\nPapillae\tX", "uncertain"),
        ("Feature    Present   Absent\nGrooves                X\nPapillae      X", "absent"),
        ("Feature    Present   Absent\nPapillae      X\nGrooves:             present", "present"),
        ("Grooves: ☐ Present ☒ Absent\nPapillae ☒ Yes / ☐ No", "absent"),
        ("Grooves ☐ Present ☐ Absent Papillae ☒ Present ☐ Absent", "uncertain"),
    ],
)
def test_typed_checklists(checklist, grooves):
    report = f"{TITLE}\n{checklist}"
    word = build_word(build_paragraphs(report))
    for content in (report.encode(), word, build_hl7(report.split("\n"))):
        text = read_text(content)
        assert summarize_text(text) == [(None, {"grooves": grooves, "papillae": "present"})], text


def test_a_text_box_does_not_cut_the_sentence_that_anchors_it():
    box = f"<w:r><w:txbxContent>{build_paragraphs('Benign.')}</w:txbxContent></w:r>"
    assert read_text(build_word(f"<w:p>{NO}{box}{GROOVES}</w:p>")) == "No grooves.\nBenign."


def test_a_superscript_number_does_not_join_its_word():
    line = "Thyroid FNA. Diagnosis: Bethesda II"
    raised = build_run("1", '<w:vertAlign w:val="superscript"/>')
    for content in (
        build_word(f"<w:p>{build_run(line)}{raised}</w:p>"),
        build_rtf(rf"{line}{{\super 1}}"),
        build_pdf([""], draw=lambda document: document.write_html(f"{line}<sup>1</sup>")),
    ):
        assert summarize_text(text := read_text(content)) == [(2, {})], text


def build_composite_font_pdf(last_code=b"007E", last_width_code=b"126"):
    """Return a PDF with a two-byte font, and no cross-reference table to keep up to date."""

    def build_stream(data):
        return b"<</Length %d>>stream\n%s\nendstream" % (len(data), data)

    text = "Thyroid FNA. No grooves are seen.".encode("utf-16-be").hex().encode()
    first_code = b"20".zfill(len(last_code))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/MediaBox[0 0 400 600]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        build_stream(b"BT /F 10 Tf 20 300 Td <%s> Tj ET" % text),
        b"<</Type/Font/Subtype/Type0/Encoding/Identity-H/ToUnicode 6 0 R/DescendantFonts[7 0 R]>>",
        build_stream(b"1 beginbfrange <%s> <%s> <0020> endbfrange" % (first_code, last_code)),
        b"<</Type/Font/Subtype/CIDFontType2/BaseFont/A/W[1[500]32 %s 500]>>" % last_width_code,
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % pair for pair in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF"


def test_the_code_ranges_of_a_pdf_font_are_limited():
    assert read_text(build_composite_font_pdf()) == "Thyroid FNA. No grooves are seen."
    for limits in ({"last_code": b"00100000"}, {"last_width_code": b"1000000"}):
        with pytest.raises(InputError, match="character codes"):
            read_text(build_composite_font_pdf(**limits))


def test_struck_text_in_a_pdf_is_ignored():
    def draw_line(document):
        document.multi_cell(125, 4, "--No-- ~~Many~~ grooves.", markdown=True)

    assert read_text(build_pdf([TITLE], draw=draw_line)).split()[-2:] == ["No", "grooves."]


@pytest.mark.parametrize(
    ("font", "unchecked", "checked"), [("Wingdings", 0xA8, 0xFE), ("Wingdings 2", 0xA3, 0x52)]
)
def test_check_boxes_in_symbol_fonts(font, unchecked, checked):
    fonts = f'<w:rFonts w:ascii="{font}"/>'
    symbol = f'<w:r><w:sym w:font="{font}" w:char="F0{checked:X}"/></w:r>'
    assert read_text(build_word(f"<w:p>{build_run(chr(unchecked), fonts)}{symbol}</w:p>")) == "☐☒"
    field = rf'{{\field{{\*\fldinst SYMBOL {checked} \\f "{font}" \\s 11}}{{\fldrslt\f2}}}}'
    font_table = rf"{{\fonttbl{{\f2\fcharset2{{\*\panose 05}}{font};}}}}"
    assert read_text(build_rtf(rf"{font_table}{{\f2\'{unchecked:x}}}{field}")) == "☐☒"


def test_a_prompt_in_a_table_cell_is_not_a_value():
    prompt = f"<w:sdtContent><w:tc>{build_paragraphs('Choose an item.')}</w:tc></w:sdtContent>"
    rows = {
        "Papillae": f"<w:tc>{build_paragraphs('Present')}</w:tc>",
        "Grooves": f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr>{prompt}</w:sdt>",
    }
    table = "".join(f"<w:tr><w:tc>{build_paragraphs(k)}</w:tc>{v}</w:tr>" for k, v in rows.items())
    text = read_text(build_word(f"<w:tbl>{table}</w:tbl>"))
    assert text == "Papillae: Present\nGrooves: [not assessed]"


def test_an_embedded_logo_does_not_refuse_a_word_file():
    logo = '<w:r><w:object><w:OLEObject w:ProgID="PBrush"/></w:object></w:r>'
    assert read_text(build_word(f"<w:p>{logo}{NO}{GROOVES}</w:p>")) == "No grooves."


def test_hl7_keeps_unescaped_lines_units_and_split_attachments():
    encoded = base64.b64encode(build_pdf([TITLE])).decode()
    parts = (encoded[:401], encoded[401:])
    message = (
        f"{MSH}OBX|1|TX|^Note||No\nPTC-like nuclei.\rOBX|2|NM|^Size||2.1|cm\r"
        "OBX|3|ID|^Grooves||N\rOBX|4|ED|^Photo||^IM^JPEG^Base64^/9j/4AAQ\rOBR|2||C2\r"
        + "".join(f"OBX|1|ED|||^AP^PDF^Base64^{part}||||||F\r" for part in parts)
    )
    assert [text.content for text in read_reports(message.encode(), "a.hl7")] == [
        "Note: No\nPTC-like nuclei.\nSize: 2.1 cm\nGrooves: no\nPhoto: [Unread image].",
        TITLE,
    ]


def test_pdf_columns_of_prose_are_read_in_turn():
    lines = ["In this smear there are no", "grooves in the follicular cells."]
    other_lines = ["The same smear shows many", "papillae with a fibrous core."]

    def draw_columns(document):
        for left, column in ((10, lines), (80, other_lines)):
            for index, line in enumerate(column):
                document.text(left, 60 + 4 * index, line)

    text = read_text(build_pdf([TITLE], draw=draw_columns))
    assert text == "\n".join([TITLE, *lines, *other_lines])


def build_form_pdf():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(build_pdf([f"Diagnosis:\n{TITLE}"])))
    field = {
        "/Subtype": NameObject("/Widget"),
        "/FT": NameObject("/Tx"),
        "/V": TextStringObject("Malignant (Bethesda VI)"),
        "/Rect": ArrayObject(map(FloatObject, (80, 556, 300, 568))),
    }
    writer.add_annotation(0, DictionaryObject({NameObject(k): v for k, v in field.items()}))
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


def test_pdf_form_field_follows_its_label():
    assert read_text(build_form_pdf()) == f"Diagnosis: Malignant (Bethesda VI)\n{TITLE}"


def test_pdf_hidden_text_is_ignored():
    def draw_hidden_text(document):
        with document.local_context(text_mode="INVISIBLE"):
            document.text(10, 60, "Papillae.")
        document.text(-90, 70, "Sheets.")
        document.set_text_color(255)
        document.text(10, 80, "Grooves.")

    assert read_text(build_pdf([TITLE], draw=draw_hidden_text)) == TITLE


def test_a_scanned_page_is_named():
    def draw_scan(document):
        document.image(Image.new("L", (8, 8)), 0, 20, 148, 160)

    with pytest.raises(InputError, match="page 2 of 2"):
        read_text(build_pdf([TITLE, ""], "General Hospital, Department of Pathology\n", draw_scan))


def test_only_a_user_password_locks_a_pdf():
    def encrypt_pdf(user_password):
        writer = pypdf.PdfWriter(clone_from=io.BytesIO(build_pdf([TITLE])))
        writer.encrypt(user_password, "owner", algorithm="AES-128")
        writer.write(buffer := io.BytesIO())
        return buffer.getvalue()

    assert read_text(encrypt_pdf("")) == TITLE
    with pytest.raises(InputError, match="password"):
        read_text(encrypt_pdf("user"))


def test_rtf_gives_the_visible_text():
    body = (
        r"{\*\generator X;}{\info{\title Y}}{\b No} {\v papillae }{\deleted sheets }"
        r"{\field{\*\fldinst REF a}{\fldrslt grooves}}\par H\'fcrthle {\f1 \'a3}\u243?d\u378\'3f"
    )
    assert read_text(build_rtf(body)) == "No grooves\nHürthle Łódź"


def test_hl7_gives_one_report_for_each_order():
    attachment = base64.b64encode(build_rtf("Benign.")).decode()
    message = (
        f"\x0b{MSH}OBX|1|FT|22635-5^^LN||Sheets \\T\\ colloid.\\.br\\No~grooves.||||||F\r"
        "OBX|2|TX|22635-5||Papillae.||||||W\rOBX|3|CWE|DX^Diagnosis||1^Bethesda III\r"
        f"OBR|2||C2\rOBX|1|ED|||^AP^RTF^Base64^{attachment}\r\x1c\r"
    )
    assert [text.content for text in read_reports(message.encode(), "a.hl7")] == [
        "Microscopic description:\nSheets & colloid.\nNo\ngrooves.\nDiagnosis: Bethesda III",
        "Benign.",
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Patient name: Małgorzata Żółć-Łęcka\nReported in Łódź by Dr Śliwiński.", "cp1250"),
        ("Hürthle cells – 30 µm", "cp1252"),
        ("Пациент: Иванова Мария. Щитовидная железа, правая доля.", "cp1251"),
        ("Hürthle cells", "utf-16-le"),
    ],
)
def test_legacy_encodings_are_detected(text, encoding):
    assert read_text(f"{TITLE}\n{text}".encode(encoding)) == f"{TITLE}\n{text}"


INVALID_DOCUMENTS = {
    "nesting or more": lambda: build_word("<a>" * MAX_DOCUMENT_DEPTH + "</a>" * MAX_DOCUMENT_DEPTH),
    "nesting in": lambda: build_rtf("{" * MAX_DOCUMENT_DEPTH),
    "bytes in this RTF": lambda: build_rtf(" " * MAX_MARKUP_BYTES),
    "bytes in this HL7": lambda: build_hl7([" " * MAX_MARKUP_BYTES]),
    "cut off": lambda: build_rtf("Grooves are")[:-1],
    "embedded document": lambda: build_word("<w:altChunk/>"),
    "expected ORU": lambda: MSH.replace("ORU", "ADT").encode(),
    "no OBX": MSH.encode,
}


@pytest.mark.parametrize("message", INVALID_DOCUMENTS)
def test_invalid_documents_name_the_cause(message):
    with pytest.raises(InputError, match=message):
        read_text(INVALID_DOCUMENTS[message]())


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("diagnosis", "Medullary carcinoma", 6),
        ("diagnosis", '"Malignant, papillary thyroid carcinoma"', 6),
        ("diagnosis", "classic PTC", None),
        ("category", "2", None),
        ("category", "Bethesda II", 2),
        ("Bethesda", "2", 2),
    ],
)
def test_diagnosis_and_category_columns(column, cell, expected):
    table = f"report,{column}\nFollicular cells in microfollicles with grooves.,{cell}"
    (text,) = read_reports(table.encode(), "a.csv", "report")
    assert summarize_text(text)[0][0] == expected


@pytest.mark.parametrize("third_line", ["2,Papillae", '2,"Papillae"'])
def test_an_unclosed_quote_names_its_line(third_line):
    with pytest.raises(InputError, match="line 2 "):
        read_table(f'id,report\n1,"Colloid\n{third_line}\n3,Sheets\n'.encode())


def test_a_workbook_gives_all_rows_of_its_visible_sheet():
    workbook = openpyxl.Workbook()
    hidden = workbook.create_sheet()
    hidden.sheet_state = "hidden"
    for sheet, row_count in ((workbook.active, 20), (hidden, 50)):
        for row in [("case", "grade"), *((i, "II") for i in range(row_count))]:
            sheet.append(row)
    source, buffer = zipfile.ZipFile(io.BytesIO(save_to_bytes(workbook))), io.BytesIO()
    assert b"A1:B21" in source.read("xl/worksheets/sheet1.xml")
    with zipfile.ZipFile(buffer, "w") as stale:
        for name in source.namelist():
            stale.writestr(name, source.read(name).replace(b"A1:B21", b"A1:B6"))
    assert read_table(buffer.getvalue()).shape == (20, 2)


@pytest.mark.parametrize("header", [[], [("Feature", "Present", "Absent")]])
@pytest.mark.parametrize("unfilled_index", [0, 1, 2])
@pytest.mark.parametrize("has_page_break", [False, True])
def test_an_unfilled_label_in_a_borderless_pdf_table_is_uncertain(
    header, unfilled_index, has_page_break
):
    rows = [(name, "", "X") if header else (name, "Absent") for name in ("Papillae", "Sheets")]
    rows.insert(unfilled_index, ("Nuclear grooves",))
    pdf = fpdf.FPDF()
    pdf.set_font("Helvetica", size=10)
    pdf.add_page()
    lines = [(x,) for x in TITLE.splitlines()] + header + rows
    for index, cells in enumerate([*lines, ("Diagnosis:",), ("Colloid nodule",)]):
        if has_page_break and cells == ("Nuclear grooves",) and unfilled_index:
            pdf.add_page()
        for column, cell in enumerate(cells):
            pdf.text(20 + 50 * column, 100 + 6 * index, cell)
    ((category, states),) = summarize_text(read_text(bytes(pdf.output())))
    assert states == {"grooves": "uncertain", "papillae": "absent", "sheets": "absent"}
    assert category == summarize_text("Diagnosis: Colloid nodule")[0][0]
