"""A run on disk: its record, its identity, its predictions and its lock."""
