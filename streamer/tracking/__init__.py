"""State estimation: a track's position, velocity, path shape and relation to the zones."""
