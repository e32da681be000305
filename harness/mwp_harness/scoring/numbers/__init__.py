"""Parsing of numbers as people and language models write them."""
