"""Kernels that join sampling, field and compositing."""
