"""Text from a file or a server, made safe to show."""


def printable(text: str) -> str:
    """`text` with each character that a terminal would act on, or hide, spelt as its Python escape."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
