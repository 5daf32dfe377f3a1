"""The de-identification step that every outgoing path uses. `fields` is its entry point."""
