"""The CLI: one module per command group. Slow imports are deferred until a command runs."""
