"""Plans of many runs, on this machine or on a Slurm cluster."""
