"""Leaderboards and tables for papers, computed from stored runs alone."""
