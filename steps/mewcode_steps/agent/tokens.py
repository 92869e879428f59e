"""Estimates of tokens, for text that no provider has counted yet."""

_ASCII_PER_TOKEN = 3


def estimate_tokens(text: str) -> int:
    """On the high side. Outside ASCII, as in Chinese, a character is often more than one token."""
    if text.isascii():
        return -(-len(text) // _ASCII_PER_TOKEN)
    plain = len(text.encode("ascii", "ignore"))
    other_bytes = len(text.encode(errors="surrogatepass")) - plain
    return -(-plain // _ASCII_PER_TOKEN) + -(-other_bytes // 2)


def cut_to_tokens(text: str, tokens: int) -> str:
    """The longest start of `text` that is estimated at no more than `tokens`."""
    low, high = 0, min(len(text), max(tokens, 0) * _ASCII_PER_TOKEN)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if estimate_tokens(text[:middle]) <= tokens else (low, middle - 1)
    return text[:low]
