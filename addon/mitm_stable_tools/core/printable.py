def printable(text: str) -> str:
    """Spells out control characters and lone surrogates, so that text from traffic stays one line of text."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
