"""GTS's goal-driven tree decoder."""
