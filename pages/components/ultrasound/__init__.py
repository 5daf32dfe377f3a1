"""Parts of the Ultrasound page."""
