"""From predictions to verdicts, scores and comparisons."""
