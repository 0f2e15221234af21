"""The qsmith command."""
