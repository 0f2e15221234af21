"""Number formats, and the integer program that uses them."""
