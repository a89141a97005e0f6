"""Pixel choice, loss, optimiser, the training loop and the run folder."""
