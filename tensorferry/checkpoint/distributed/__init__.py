"""Saving from many processes and restoring onto any number, through the frameworks' own stores."""
