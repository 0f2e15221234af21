"""The search for the cheapest formats that meet a tolerance."""
