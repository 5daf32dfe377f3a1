"""The one store of work in progress, and the widgets that show it."""
