"""The real-valued graphs, and the tracer that records them."""
