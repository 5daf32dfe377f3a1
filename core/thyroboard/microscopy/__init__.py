"""The field and slide pipeline that histology and cytology share."""
