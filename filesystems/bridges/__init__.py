"""Our schemes, offered to other libraries. Each bridge imports its library, so none is imported here."""
