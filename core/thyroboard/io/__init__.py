"""Every file format, and every limit on input."""
