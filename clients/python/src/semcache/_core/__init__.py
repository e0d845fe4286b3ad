"""Internals, which can change in any release. Start with `pipeline.py`: it has one lookup from end to end."""
