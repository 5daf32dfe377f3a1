"""Charts and overlays."""
