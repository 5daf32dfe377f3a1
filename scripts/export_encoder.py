"""Export the bundled patch encoder to ONNX: `python -m scripts.export_encoder`."""

from thyroboard.histology.deep.training import BUNDLED_ENCODER, BUNDLED_FILE, export_encoder

if __name__ == "__main__":
    BUNDLED_FILE.parent.mkdir(exist_ok=True)
    BUNDLED_FILE.write_bytes(export_encoder(BUNDLED_ENCODER)[0])
