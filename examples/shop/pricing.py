"""Prices for a small shop, in cents."""

BULK_QUANTITY = 10
BULK_DISCOUNT_PERCENT = 15


def line_total(unit_price: int, quantity: int) -> int:
    """Ten or more of one item earn the bulk discount."""
    total = unit_price * quantity
    if quantity > BULK_QUANTITY:
        total -= total * BULK_DISCOUNT_PERCENT // 100
    return total
