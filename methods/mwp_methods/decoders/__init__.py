"""Ways of writing an expression, each a model over any encoder."""
