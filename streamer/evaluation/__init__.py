"""Measuring the product and the papers' methods on labeled recordings."""

TABLES = ("decisions", "compensation", "in_set")
