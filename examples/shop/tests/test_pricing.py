import unittest

from pricing import line_total


class LineTotal(unittest.TestCase):
    def test_a_small_order_pays_full_price(self):
        self.assertEqual(line_total(200, 9), 1800)

    def test_ten_items_earn_the_discount(self):
        self.assertEqual(line_total(200, 10), 1700)

    def test_a_large_order_earns_the_discount(self):
        self.assertEqual(line_total(200, 20), 3400)
