"""Checks, tunes and measures a GPU: python -m benchmarks.gpu DATA. See docs/devices.md."""
