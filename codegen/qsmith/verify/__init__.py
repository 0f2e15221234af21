"""Scenarios, comparison with the reference, and reports."""
