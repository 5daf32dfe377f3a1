"""The tumour board: saved cases, their conflicts, and their PDFs."""
