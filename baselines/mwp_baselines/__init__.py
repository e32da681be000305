"""The baselines. Each public module is a method, named after its file."""
