"""Programs to C text."""
