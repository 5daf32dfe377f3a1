"""Parts of the Cytology page."""
