"""What users write: signals, states, tolerances and the operations of the language."""
