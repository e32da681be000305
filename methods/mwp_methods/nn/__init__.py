"""Layers, batching and kernels, which know nothing of word problems."""
