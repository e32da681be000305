"""The base classes of methods that are an encoder under a decoder."""
