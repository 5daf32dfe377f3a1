"""Train a nuclei segmenter: `python -m scripts.segmenter_training`."""
