"""The contract of a method, finding methods, and their profiles."""
