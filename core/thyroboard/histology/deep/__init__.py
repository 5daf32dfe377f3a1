"""Networks that classify patches of H&E directly."""
