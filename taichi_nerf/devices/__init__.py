"""Choosing the back end. Each test of a GPU runs in a child process, since it may crash."""
