"""The qsmith command. To start quickly, it imports heavy libraries only where it uses them."""

from qsmith.cli.app import main

__all__ = ["main"]
