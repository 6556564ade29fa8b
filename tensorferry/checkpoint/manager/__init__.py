"""The steps of a training run in one folder. `manager.py` is what users call."""
