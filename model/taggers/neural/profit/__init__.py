"""The `profit` and `profit-paper` taggers."""
