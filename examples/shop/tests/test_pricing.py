from pricing import line_total


def test_a_small_order_pays_full_price():
    assert line_total(200, 9) == 1800


def test_ten_items_earn_the_discount():
    assert line_total(200, 10) == 1700


def test_a_large_order_earns_the_discount():
    assert line_total(200, 20) == 3400
