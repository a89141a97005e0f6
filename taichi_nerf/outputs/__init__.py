"""Scores, pictures and plots."""
