"""A process that is one run's mitmdump. The keeper starts it."""

from ..importing import import_quickly

if __name__ == "__main__":
    import_quickly(f"{__package__}.lifeline").main()
