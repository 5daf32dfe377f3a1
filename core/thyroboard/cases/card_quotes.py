"""The track record's sentences for a saved case's cards."""

from thyroboard.cases.derived_index import read_checksums
from thyroboard.paths import get_home, use_home

MIN_QUOTED_PATIENTS = 10  # of each class, among those with an answer


def get_card_quotes(case_id: str, nodule_key: str) -> dict[str, tuple[str, ...]]:
    """Return the sentences by result key. A small library is answered without a slow import."""
    checksums = read_checksums()
    if case_id not in checksums or len(checksums) <= MIN_QUOTED_PATIENTS:
        return {}
    from thyroboard.cases.track_record import build_card_quotes

    with use_home(get_home()):
        return build_card_quotes(get_home(), tuple(checksums.items()), case_id, nodule_key)
