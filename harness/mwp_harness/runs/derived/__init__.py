"""What is derived from finished runs: scores, solvers, transfers, votes and data frames."""
