"""Expression trees: reading, printing, exact values, solving and equivalence."""
