"""Explained decision support for thyroid nodules. For research and teaching only."""
