"""A repeated page adds no lymph nodes, and similar specimens are still added up."""

import pytest

from thyroboard import resection

DIAGNOSIS = "FINAL DIAGNOSIS:\nA. Thyroid, total thyroidectomy: papillary carcinoma, 2 cm.\n"
NODE_PAGES = {
    "B. Central neck: metastatic carcinoma in 3 of 5 lymph nodes.\n": (3, 5),
    "B. Central neck: metastatic carcinoma in 3 of 5 lymph nodes.\n"
    "C. Left level III: metastatic carcinoma in 1 of 4 lymph nodes.\n": (4, 9),
    "B. Right neck:\n1. Level II: metastatic carcinoma in lymph nodes (2/6).\n"
    "C. Left neck:\n1. Level II: metastatic carcinoma in lymph nodes (2/6).\n": (4, 12),
    "B. Right neck: metastatic carcinoma in 1 of 2 lymph nodes.\n"
    "C. Right neck: metastatic carcinoma in 1 of 2 lymph nodes.\n": (2, 4),
}
FOOTER = "Electronically signed by the reporting pathologist on the date that is shown above.\n"


@pytest.mark.parametrize("page", NODE_PAGES)
@pytest.mark.parametrize("copy_count", [1, 2, 3])
@pytest.mark.parametrize("header", ["", DIAGNOSIS])
def test_a_repeated_page_is_counted_once(page, copy_count, header):
    pages = [f"Page {n + 2} of 4\n{header}{page}{FOOTER}" for n in range(copy_count)]
    measurements = resection.assess(DIAGNOSIS + FOOTER + "".join(pages)).measurements
    assert (measurements["nodes_positive"], measurements["nodes_examined"]) == NODE_PAGES[page]
