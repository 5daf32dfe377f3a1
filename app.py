"""Thyroboard's dashboard. Start it with `thyroboard` or `streamlit run app.py`."""

import sys
from pathlib import Path

import streamlit as st
from streamlit.delta_generator_singletons import context_dg_stack, get_default_dg_stack_value

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))  # `pages` lies beside this file, and is no installed package

from pages.components import recovery
from pages.server import (
    access,
    case_routes,
    field_routes,
    lifespan,
    slide_routes,
    warm_up,
)
from pages.state.binding import track_page
from thyroboard.errors import InputError
from thyroboard.schema.assessment import NOTICE

PAGES = {
    "": {
        "case": "Case",
        "meeting": "Meeting",
        "ultrasound": "Ultrasound",
        "radiology": "Radiology report",
        "report": "FNA report",
        "cytology": "Cytology",
        "histology": "Histology",
        "slide": "Slide",
        "second_opinion": "Second opinion",
        "resection": "Resection",
    },
    "Research": {
        "laboratory": "Laboratory",
        "train": "Train",
        "models": "Models",
        "agreement": "Agreement",
    },
}
DEMO = "Demo: your work is private, and deleted two hours after you leave. Use no patient data."


def main() -> None:
    # Without `fastReruns`, a run that is queued behind a fragment's run inherits that fragment's
    # container, and Streamlit would draw the whole page inside it.
    context_dg_stack.set(get_default_dg_stack_value())
    assets = HERE / "pages" / "assets"
    st.set_page_config("Thyroboard", assets / "icon.svg", layout="wide")
    st.logo(assets / "icon.svg", size="large")
    for name in ("app.css", "case.css"):
        st.html(assets / name)
    if not st.context.cookies.get(access.COOKIE):
        st.error("Thyroboard needs a cookie to keep your work private. Allow it, and reload.")
        st.stop()
    pages = {
        group: [st.Page(HERE / "pages" / f"{name}.py", title=title) for name, title in own.items()]
        for group, own in PAGES.items()
    }
    demo = ""
    if access.is_visitor():
        hint = " The owner's link is in the terminal." if access.owner_token else ""
        demo = f"<b class='demo'>{DEMO}{hint}</b>"
    st.html(f"<div class='notice'>{NOTICE}</div>{demo}")
    try:
        page = st.navigation(pages, position="top")
        warm_up.wait_for_imports(first_page_only=not (page.url_path or st.query_params))
        track_page(page.url_path)
        page.run()
    except InputError as error:  # such as a library that cannot be read
        recovery.show_input_error(error)
    finally:
        warm_up.first_page_drawn.set()


app = st.App(
    main,
    routes=[*lifespan.ROUTES, *case_routes.ROUTES, *slide_routes.ROUTES, *field_routes.ROUTES],
    middleware=lifespan.MIDDLEWARE,
    lifespan=lifespan.run_lifespan,
    on_script_error=lifespan.handle_script_error,
)
