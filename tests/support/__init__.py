"""Servers, drivers and fabricated data that the tests of several packages share."""
