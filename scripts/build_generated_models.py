"""Rebuild the shipped generated models: `python -m scripts.build_generated_models [WHICH]`.

WHICH is histology, tissue or ultrasound. A new segmenter or feature version needs this, as a
model declines features measured otherwise.
"""

import sys
import tempfile
from pathlib import Path

from thyroboard.estimators.serialization import write_model_directory
from thyroboard.histology.deep.cohort import BUNDLED_PATCHES, save_exemplars
from thyroboard.histology.deep.training import build_training_request, train_deep
from thyroboard.histology.recipes.bohland import EMBEDDING_RECIPE, FEATURES_RECIPE
from thyroboard.paths import BUNDLED_MODELS
from thyroboard.synthetic.histology import write_nuclei_cohort, write_tissue_cohort
from thyroboard.synthetic.ultrasound import write_cohort
from thyroboard.training.dataset import load_dataset, load_review
from thyroboard.training.trainer import train_tabular_model
from thyroboard.ultrasound.recipes.radiomics import SHIN_ANN_RECIPE, SHIN_SVM_RECIPE

MODELS = {
    "generated-nuclei": ("Generated nuclei", FEATURES_RECIPE),
    "generated-shin-ann": ("Generated nodules, network", SHIN_ANN_RECIPE),
    "generated-shin-svm": ("Generated nodules, SVM", SHIN_SVM_RECIPE),
}


def rebuild_tissue_model() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_tissue_cohort(Path(scratch))
        review = load_review(Path(scratch), EMBEDDING_RECIPE)
        trained = train_deep(review, build_training_request(EMBEDDING_RECIPE), "Generated tissue")
    write_model_directory(trained.model, directory := BUNDLED_MODELS / "generated-tissue")
    save_exemplars(trained.exemplars, directory / BUNDLED_PATCHES)


if __name__ == "__main__":
    if sys.argv[1:] in ([], ["tissue"]):
        rebuild_tissue_model()
    for directory, (name, recipe) in MODELS.items():
        if sys.argv[1:] in ([], [recipe.modality]):
            with tempfile.TemporaryDirectory() as scratch:
                if recipe.modality == "histology":
                    write_nuclei_cohort(Path(scratch))
                else:
                    write_cohort(Path(scratch, "cohort"))
                dataset = load_dataset(Path(scratch, "cohort"), recipe)
            write_model_directory(
                train_tabular_model(dataset, recipe, name), BUNDLED_MODELS / directory
            )
