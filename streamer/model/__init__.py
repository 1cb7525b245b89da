"""The model file, its checks, and its compilation to frozen arrays."""
