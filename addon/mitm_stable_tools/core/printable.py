def printable(text: str) -> str:
    """Spells out control characters, so that text from traffic stays a line of text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
