"""The parts of TensorFlow's wire formats that we read and write. `make proto` regenerates the modules.

The schemas have their own package name, so that they load beside TensorFlow's. Fields that they leave out
survive a binary round trip as unknown fields.
"""
