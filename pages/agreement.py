"""The Agreement page: published figures, and the user's own readers."""

from pathlib import Path
from typing import get_args

import streamlit as st

from pages.components import readers
from pages.components.agreement_panel import show_agreement_panel
from pages.components.prediction import get_model_titles, show_basis_badge
from pages.components.text import escape_markdown
from pages.components.upload import queue_error, show_file_drop, show_queued_errors
from pages.state.draft import Draft
from thyroboard.agreement.panel import build_rater_from_column, build_rater_from_model
from thyroboard.agreement.published import QUESTIONS, get_published_figures
from thyroboard.agreement.ratings import Role, describe_roles, list_columns, read_ratings
from thyroboard.cases.schema import Kind
from thyroboard.cases.search import SOFTWARE, build_ratings_table
from thyroboard.errors import InputError
from thyroboard.io.files import MAX_READERS
from thyroboard.io.tables import encode_csv, format_list, read_table
from thyroboard.modality import MODALITIES
from thyroboard.registry import list_classifiers
from thyroboard.synthetic.histology import generate_panel
from thyroboard.training.links import load_case_identifiers

LAYOUTS = {"wide": "A column a reader", "long": "A row a rating", "counts": "Vote counts"}
draft = Draft.open_page("agreement")
models = {model.digest: model for model in list_classifiers().values()}


def accept_table(content: bytes, name: str, model: str = "") -> None:
    read_table(content)
    fresh = draft.start_new()
    fresh.set_values(file=str(fresh.attach_file(content)), name=name, contender=model)
    if model.startswith("column "):
        fresh.set_values(**{f"role of {model.removeprefix('column ')}": "model"})


def open_generated() -> None:
    bundled = next(
        model for path, model in list_classifiers().items() if path.name == "generated-nuclei"
    )
    accept_table(
        encode_csv(generate_panel()),
        "Generated panel: simulated readers, not people",
        bundled.digest,
    )


def open_saved_calls(kind: Kind) -> None:
    table = build_ratings_table(kind)
    if table.shape[1] < 5:  # case, patient, two readers and the software
        queue_error("It takes the calls of two readers, and the saved cases have fewer.")
    else:
        accept_table(
            encode_csv(table), f"Saved cases: {MODALITIES[kind].title}", f"column {SOFTWARE}"
        )


def select_stored_option(label: str, key: str, options: dict[str, str], default: str) -> str:
    current = draft.get_value(key) if draft.get_value(key) in options else default
    widget = draft.get_key(key)
    return st.selectbox(
        label,
        list(options),
        list(options).index(current),
        options.__getitem__,
        key=widget,
        on_change=lambda: draft.set_values(**{key: st.session_state[widget]}),
        width=230,
    )


def select_roles(columns: list[str]) -> dict[str, Role]:
    """Show a menu with each column's role, and return the roles that the user has set."""
    roles: dict[str, Role] = {role: role for role in get_args(Role)}
    options = {"": "Recognise it"} | {role: role.capitalize() for role in roles}
    with st.popover("Columns"):
        selected = {
            name: select_stored_option(escape_markdown(name), f"role of {name}", options, "")
            for name in columns[: 2 * MAX_READERS]
        }
    return {name: roles[role] for name, role in selected.items() if role}


def show_own_panel() -> None:
    table = read_table(Path(draft.get_value("file")).read_bytes())
    with st.container(horizontal=True, vertical_alignment="bottom"):
        heading = st.container(gap=None)
        heading.subheader(escape_markdown(draft.get_value("name")), anchor=False)
        layout = select_stored_option("Layout", "layout", {"": "Recognise it"} | LAYOUTS, "")
        rater_slot = st.container(width=230)
        st.button("Close", on_click=draft.discard)
        roles = select_roles(list_columns(table))
    ratings = read_ratings(table, layout or None, None, draft.get_value("positive"), roles)  # type: ignore[arg-type]
    with rater_slot:
        options = (
            {"": "None"}
            | get_model_titles(models.values())
            | {f"column {name}": f"The column “{name}”" for name in ratings.readers}
        )
        columns = [f"column {name}" for name in ratings.readers if roles.get(name) == "model"]
        if columns:  # it must never count as a reader, so it is the only option
            options = {columns[0]: options[columns[0]]}
        chosen = select_stored_option(
            "Model to place among them", "contender", options, next(iter(options))
        )
    rater = None
    try:
        if chosen in models:
            ratings, rater = build_rater_from_model(
                ratings, models[chosen], load_case_identifiers(models[chosen])
            )
        elif chosen:
            ratings, rater = build_rater_from_column(ratings, chosen.removeprefix("column "))
    except InputError as error:
        if columns:
            raise
        st.error(escape_markdown(str(error)))
    with heading.container(horizontal=True, vertical_alignment="center"):
        who = f"{len(ratings.readers)} readers" if ratings.readers else "vote counts"
        binary = len(ratings.categories) == 2
        scale = (
            f"positive is {ratings.categories[1]}" if binary else format_list(ratings.categories, 6)
        )
        st.caption(
            escape_markdown(f"{len(ratings.cases):,} cases, {who}; {scale}."), width="content"
        )
        if binary:
            st.button(
                "Swap",
                type="tertiary",
                on_click=draft.set_values,
                kwargs={"positive": ratings.categories[0]},
            )
        if chosen in models:
            show_basis_badge(models[chosen].card.basis)
    column_roles = dict(ratings.roles)
    if rater and chosen not in models:
        column_roles[chosen.removeprefix("column ")] = "model"
    st.caption(escape_markdown(describe_roles(column_roles)))
    readers.show_statistics(ratings)
    if rater:
        st.markdown(escape_markdown(rater.describe_coverage()))
    readers.show_charts(ratings, rater)
    if rater:
        readers.show_comparison(ratings, rater)


show_queued_errors()
if draft.get_value("file"):
    try:
        show_own_panel()
    except InputError as error:
        st.error(escape_markdown(str(error)))
    show_agreement_panel(get_published_figures(*QUESTIONS), "all")
else:
    published, own = st.columns([3, 1])
    with published:
        show_agreement_panel(get_published_figures(*QUESTIONS), "all")
    with own:
        st.subheader("Your own readers", anchor=False)
        show_file_drop(
            "A table of ratings (CSV, TSV, xlsx)", accept_table, "ratings", several=False
        )
        st.caption(
            "A column a reader, a row a rating (case, reader, rating), or a column of votes "
            "for each category. Add “patient” and “truth” columns if you have them."
        )
        st.button("Try a generated panel", icon=":material/science:", on_click=open_generated)
        with st.popover("Calls on saved cases", icon=":material/clinical_notes:"):
            st.caption("Readers record them on the Case page, with *Read blind*.")
            for kind, (title, *_) in MODALITIES.items():
                st.button(title, type="tertiary", on_click=open_saved_calls, args=(kind,))
