"""Executing one run: from the request to the graded predictions."""
