"""Extraction of the final answer from a language model's reply."""
