"""Jinja templates and C support files, read through importlib.resources."""
