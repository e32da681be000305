"""The execution of a reply's program in pydantic-monty, without files or network."""
