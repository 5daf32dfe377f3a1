"""What the pages for microscope fields share."""
