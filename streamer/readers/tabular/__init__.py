"""Reads CSV files and workbooks, and detects their headers, columns and units."""
