"""Changed copies of a split. Each public module here has the `PROBE` that makes one."""
