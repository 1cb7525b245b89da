"""Readers of GPX, KML and IGC files. Each gives its fixes as the records of a table."""
