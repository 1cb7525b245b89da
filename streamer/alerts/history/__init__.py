"""The SQLite database of incidents: its schema, writes, queries and exports."""
