"""Wang 2019: seven kinds of thyroid tissue, from patches centred on nuclei."""

from thyroboard.estimators.image_models import PATCHES_AN_IMAGE, Patching
from thyroboard.estimators.model import PaperFigure
from thyroboard.histology.recipes.bohland import TISSUE_EXAMPLE
from thyroboard.training.recipe import Preset, Recipe


def _list_carcinoma_spellings(kind: str, *others: str) -> tuple[str, ...]:
    return (kind, f"{kind} thyroid carcinoma", f"{kind[0]}TC", *others)


CLASSES = {
    "normal": ("normal tissue", "normal thyroid"),
    "adenoma": ("FA", "FTA", "follicular adenoma", "follicular thyroid adenoma"),
    "nodular goitre": ("goitre", "goiter", "nodular goiter", "MNG", "follicular nodular disease"),
    "papillary carcinoma": _list_carcinoma_spellings("papillary", "classic PTC", "FVPTC"),
    "follicular carcinoma": _list_carcinoma_spellings("follicular", "FC")[1:],
    "medullary carcinoma": _list_carcinoma_spellings("medullary"),
    "anaplastic carcinoma": _list_carcinoma_spellings("anaplastic"),
}


def build_wang_recipe(
    name: str, title: str, encoder: str, input_px: int, accuracy: float
) -> Recipe:
    method = {
        "patching": Patching(places="nuclei", side_px=448, input_px=input_px, mpp=0.23),
        "network": {"dropout": 0.4, "wang_filter": True},
        "method": "sgd",
        "patches": PATCHES_AN_IMAGE,
        "starts": 1,
    }
    return Recipe(
        name=name,
        title=f"H&E: seven tissue types, {title} (Wang 2019)",
        modality="histology",
        model_type="image_classifier",
        example=TISSUE_EXAMPLE,
        presets={
            "standard": Preset(
                "Standard",
                "10 epochs of at most 800 patches.",
                settings=method | {"epochs": 10, "steps": (10, 100), "watched": 30},
                departures=("An epoch is at most 800 patches.",),
            ),
            "published": Preset(
                "As published",
                "30 passes over all patches. It needs a GPU.",
                settings=method | {"epochs": 30, "steps": (10, 10**9), "watched": 10**9},
            ),
            "trial": Preset(
                "Trial",
                "Two steps, to see that it runs. It learns next to nothing.",
                settings=method | {"epochs": 1, "steps": (2, 2), "watched": 1},
                departures=("Two steps of training only.",),
            ),
        },
        question="Which of seven tissue types is it?",
        classes=CLASSES,
        scheme="five-to-one",
        measurer="thyroboard.histology.cohorts",
        encoders=(encoder,),
        paper=PaperFigure(
            source="Wang 2019, on 1,919 test patches from its own 806 patients",
            metrics={"accuracy": accuracy},
        ),
        departures=(
            "The epoch is chosen on a fifth of the training patients, not on the test set.",
            "Whole images are scored on the test patients only; the paper counts all 806.",
            "Contrast normalisation takes each colour's mean from a patch. The filter is 3×3.",
            "The momentum of 0.9 and the number of epochs are ours; the paper states neither.",
            "Where too few patches hold a tenth of the nuclei, they come from the fuller half.",
        ),
    )


INCEPTION_RESNET_RECIPE = build_wang_recipe(
    "wang-inception-resnet", "Inception-ResNet", "inception_resnet_v2.tf_in1k", 299, 0.9442
)


VGG19_RECIPE = build_wang_recipe("wang-vgg19", "VGG-19", "vgg19.tv_in1k", 224, 0.9734)
