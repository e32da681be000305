"""Runs: their requests, their execution and their files."""
