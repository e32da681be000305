"""The one training loop, with its stages, devices and checkpoints. It knows no model."""
