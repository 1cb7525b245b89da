"""Compiles a network to a plan of batched contractions for each stage."""
