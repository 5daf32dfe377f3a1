PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# The requirements files fix every version; the extras decide what is installed.
REQUIREMENTS := requirements.txt requirements-dev.txt
INSTALL := grep -h == $(REQUIREMENTS) > .venv/pins.txt && \
	$(BIN)/python -m pip install --quiet --constraint .venv/pins.txt --editable

.PHONY: run test figures fuzz lint image-kind segmenter smear-segmenter outliner malignancy descriptor-risk reader-variation

run: .venv/$(if $(TRAIN),all,app)-installed
	$(BIN)/thyroboard $(if $(PORT),--port $(PORT))

# A thread each: two workers' spinning thread pools would fight for the cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
test: lint
	$(PYTEST) -m "not figures"

figures: .venv/all-installed
	$(PYTEST) -m figures

fuzz: .venv/all-installed
	$(BIN)/python -m tests.fuzzing

lint: .venv/all-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

image-kind: .venv/all-installed
	$(BIN)/python -m scripts.train_image_kind ../shared/data

DATA ?= ../shared/data/histology
segmenter: .venv/all-installed
	$(BIN)/python -m scripts.segmenter_training $(DATA)
	$(BIN)/python -m scripts.measure_nuclear_reference $(DATA)
	$(BIN)/python -m scripts.build_generated_models histology

SMEARS ?= ../shared/data/cytology
smear-segmenter: .venv/all-installed
	$(BIN)/python -m scripts.segmenter_training $(DATA) --smears $(SMEARS) --steps 5000 --student-steps 2000
	$(BIN)/python -m scripts.groove_training $(DATA) $(SMEARS)

SCANS ?= ../shared/data/ultrasound
ULTRASOUND := $(BIN)/python -m scripts.ultrasound_training
WORKERS ?= 0
outliner: .venv/all-installed
	$(ULTRASOUND).outliner $(SCANS) --worker-count $(WORKERS)

malignancy: .venv/all-installed
	$(ULTRASOUND).classifier $(SCANS) --worker-count $(WORKERS)
	$(ULTRASOUND).bundling $(SCANS)
	$(ULTRASOUND).evaluation $(SCANS)

descriptor-risk: .venv/all-installed
	$(ULTRASOUND).descriptors $(SCANS)

reader-variation: .venv/all-installed
	$(ULTRASOUND).readers $(SCANS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/app-installed: pyproject.toml $(REQUIREMENTS) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/all-installed: pyproject.toml $(REQUIREMENTS) | $(BIN)/python
	$(INSTALL) ".[dev,train]"
	touch $@ .venv/app-installed
