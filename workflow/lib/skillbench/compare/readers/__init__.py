"""Readers for the input formats of `skillbench compare`. The entry point is in `detection`."""
