"""One script a page: layout and widget state. What they share is in `components`."""
