"""Recipes for PTC-like or not: nuclear features, a ResNet or a frozen encoder."""

from thyroboard.estimators.image_models import Patching
from thyroboard.estimators.model import Candidate, Classifier, PaperFigure
from thyroboard.training.recipe import BOHLAND_PRESETS, UNTUNED, Example, Preset, Recipe

FEATURES_RECIPE = Recipe(
    name="bohland-features",
    title="H&E: nuclear features (Böhland 2021)",
    modality="histology",
    presets=BOHLAND_PRESETS,
    baseline=UNTUNED,
    question="Are the nuclei PTC-like?",
    classes={
        "not PTC-like": (
            *("non PTC-like", "non-PTC", "FA", "FTA", "adenoma", "follicular adenoma"),
            *("follicular thyroid adenoma", "FTC", "FC", "follicular carcinoma"),
            "follicular thyroid carcinoma",
        ),
        "PTC-like": (
            *("NIFTP", "FVPTC", "FV-PTC", "EFVPTC", "IFVPTC", "PTC", "CPTC", "classic PTC"),
            "follicular variant of papillary carcinoma",
            "follicular variant of papillary thyroid carcinoma",
            *("classical PTC", "papillary carcinoma", "papillary thyroid carcinoma"),
        ),
    },
    measurer="thyroboard.histology.cohorts",
    paper=PaperFigure(
        source="Böhland 2021, on its own 156 tumours",
        metrics={
            "accuracy": 0.897,
            "sensitivity": 62 / 71,
            "specificity": 78 / 85,
            "kappa": 0.79,
            "auc": 0.93,
        },
    ),
    departures=(
        "Nuclei come from Thyroboard's segmenter, and those cut by the edge are left out.",
    ),
)


TISSUE_EXAMPLE = Example("tissue", "tissue", "embedding")
_METHOD = {
    "patching": Patching(places="grid", side_px=512, input_px=512, mpp=0.23),
    "network": {"dropout": 0.0, "wang_filter": False},
    "method": "adam-plateau",
    "patches": 1,  # of each image in an epoch
}

CNN_RECIPE = Recipe(
    name="bohland-cnn",
    title="H&E: ResNet (Böhland 2021)",
    modality="histology",
    model_type="image_classifier",
    example=TISSUE_EXAMPLE,
    presets={
        "standard": Preset(
            "Standard",
            "One start of 12 short epochs in each of five folds.",
            settings=_METHOD | {"starts": 1, "epochs": 12, "steps": (8, 40), "watched": 30},
            departures=("One start in place of five, and 12 epochs of at most 320 crops.",),
        ),
        "published": Preset(
            "As published",
            "The best of five starts of 40 epochs in each fold. It needs a GPU.",
            settings=_METHOD | {"starts": 5, "epochs": 40, "steps": (8, 10**9), "watched": 10**9},
        ),
        "trial": Preset(
            "Trial",
            "Two steps in each fold, to see that it runs. It learns next to nothing.",
            settings=_METHOD | {"starts": 1, "epochs": 1, "steps": (2, 2), "watched": 2},
            departures=("Two steps of training only.",),
        ),
    },
    question=FEATURES_RECIPE.question,
    classes=FEATURES_RECIPE.classes,
    measurer="thyroboard.histology.cohorts",
    encoders=("resnet18.a1_in1k", "resnet50.a1_in1k", "resnet101.a1_in1k"),
    augmentations=("standard", "minimal", "big", "auto"),
    paper=PaperFigure(
        source="Böhland 2021, with ResNet-101 on its own 156 tumours",
        metrics={"accuracy": 0.891, "kappa": 0.78},
    ),
    departures=(
        "The auto augmentation is torchvision's AutoAugment, in place of AutoAlbument.",
        "A field's vote is the mean over crops that cover its tissue.",
        "The epoch and the start are chosen by validation loss. The numbers of epochs and the "
        "strengths of augmentation are ours.",
        "The model that is kept is a sixth, trained in the same way on all patients.",
    ),
)


_HEADS = [Candidate(classifier=Classifier(kind="logistic", setting=c)) for c in (0.003, 0.03, 0.3)]

EMBEDDING_RECIPE = Recipe(
    name="embedding",
    title="H&E: patches, with a frozen encoder (quickest)",
    modality="histology",
    model_type="image_classifier",
    example=TISSUE_EXAMPLE,
    presets={
        "standard": Preset(
            "Standard",
            "A calibrated linear head on each nodule's mean patch vector.",
            lambda _cases, _columns: _HEADS,
        )
    },
    question=FEATURES_RECIPE.question,
    classes=FEATURES_RECIPE.classes,
    keeps_all=True,
    measurer="thyroboard.histology.cohorts",
    encoders=("efficientnet_b0.ra_in1k",),
)
