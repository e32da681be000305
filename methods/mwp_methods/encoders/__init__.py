"""From a problem to token states: a GRU, or any Hugging Face encoder."""
