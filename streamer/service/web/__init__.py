"""The HTTP server, its API and the data behind the page."""
