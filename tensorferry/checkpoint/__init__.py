"""Checkpoints: one reader interface, the formats behind it, and the public calls on top."""
