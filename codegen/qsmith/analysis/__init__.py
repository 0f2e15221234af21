"""Linear blocks and their realisations, ranges, error bounds and sensitivities."""
