"""Text that knows when it needs brackets."""

OR, AND, NOT, COMPARISON, SUM, PRODUCT, POWER, ATOM = range(8)

Text = tuple[str, int]  # with the precedence of its outermost operator


def within(text: Text, precedence: int) -> str:
    return text[0] if text[1] >= precedence else f"({text[0]})"


def number_text(value: float) -> Text:
    return f"{value:.12g}", SUM if value < 0 else ATOM
