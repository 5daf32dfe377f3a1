"""The Train page: from a laboratory's own cases to a model."""

import json

import streamlit as st

from pages.components import jobs
from pages.components.cohort.plans import build_plan
from pages.components.laboratory.models import show_default_offer
from pages.components.text import escape_markdown
from pages.components.upload import show_queued_errors
from pages.server.access import CLOSED, is_visitor
from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.estimators.serialization import AnyModel
from thyroboard.paths import ensure_private_directory
from thyroboard.registry import list_models, list_recipes
from thyroboard.runtime.jobs import Job
from thyroboard.training.recipe import Recipe

draft = Draft.open_page("train")


def find_trained_model(digest: str) -> AnyModel | None:
    return next((model for model in list_models().values() if model.digest == digest), None)


def show_outcome(job: Job) -> None:
    report = json.loads(job.output)
    metrics = report["metrics"]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"Trained. Held-out accuracy **{metrics['accuracy']:.0%}**, against "
            f"{metrics['majority_accuracy']:.0%} for always giving the commonest class."
            if "accuracy" in metrics
            else f"Trained. On the test fields, mAP 0.5 is **{metrics['map_50']:.2f}**.",
            width="content",
        )
        if st.button("See the results", type="primary", key=f"see-{job.key}"):
            Draft.of("models").set_values(shown=report["model_digest"])
            st.switch_page("pages/models.py")
    if report.get("comparison") and (model := find_trained_model(report["model_digest"])):
        show_default_offer(model, f"default-{job.key}")
    if report["notices"]:
        st.caption(escape_markdown(" ".join(report["notices"][:6])))


def train_on_generated(recipe: Recipe) -> None:
    example = recipe.example
    output = ensure_private_directory("examples") / example.output
    name = f"My generated {example.generator}"
    generate = ["examples", example.generator, str(output)]
    train = ["train", example.recipe, str(output / example.cohort), f"--name={name}", "--json"]
    jobs.submit_draft_job(draft, name, [generate, [*train, *example.options]])


st.header("Train a model on your own cases", anchor=False)
if is_visitor():
    st.markdown(CLOSED)
    st.stop()
jobs.show_jobs(draft, show_outcome)
recipes = list_recipes()
with st.container(horizontal=True, vertical_alignment="bottom"):
    recipe = recipes[
        st.selectbox(
            "What to learn from",
            list(recipes),
            list(recipes).index(draft.get_value("recipe", "embedding")),
            lambda name: recipes[name].title,
            key="recipe",
            on_change=lambda: draft.set_values(recipe=st.session_state["recipe"]),
            width=420,
        )
    ]
    if st.button(
        "Train from the library",
        icon=":material/folder_open:",
        help="On your saved cases, with their final diagnoses and your corrections.",
    ):
        command = ["laboratory", "train", recipe.name, "--or-generated", "--json"]
        jobs.submit_draft_job(draft, f"From the library: {recipe.title}", [command])
        st.rerun()
    st.space("stretch")
    st.button(
        "Try it on a generated cohort",
        icon=":material/science:",
        on_click=train_on_generated,
        args=(recipe,),
        help="Generated patients, to show how it works. It takes a minute or two.",
    )
show_queued_errors()
try:
    plan = build_plan(draft, recipe)
except InputError as error:
    st.error(escape_markdown(str(error)))
    st.stop()
if plan is None:
    st.stop()

with st.container(border=True, gap="xsmall"):
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input(
            "Name of the model",
            "My model",
            60,
            help="It goes into the model's file, so name no patient.",
        )
        preset = st.selectbox(
            "Method", list(recipe.presets), format_func=lambda key: recipe.presets[key].title
        )
        seed = st.number_input("Seed", 0, 10**6, 0, width=120)
        if st.button("Train", type="primary", icon=":material/play_arrow:"):
            options = [f"--name={name}", f"--preset={preset}", f"--seed={seed}"]
            jobs.submit_draft_job(
                draft, name, [["train", recipe.name, *plan.build_arguments(), *options]]
            )
            st.rerun()
    st.caption(f"{recipe.presets[preset].summary} {plan.duration(preset)}")
