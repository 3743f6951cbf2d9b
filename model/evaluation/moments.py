"""Means and variances of per-question values, from sums that can be added across partitions."""

from dataclasses import dataclass

import numpy as np

from qtag.model.runtime.arrays import Array


@dataclass(frozen=True)
class Moments:
    count: int
    sums: Array
    products: Array

    @staticmethod
    def from_rows(rows: Array) -> "Moments":
        """`rows` has a row for each question, and a column for each variable."""
        rows = rows.astype(float)
        return Moments(len(rows), rows.sum(0), rows.T @ rows)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.sums + other.sums, self.products + other.products)

    @property
    def means(self) -> Array:
        return self.sums / max(self.count, 1)

    @property
    def covariance(self) -> Array:
        return (self.products - np.outer(self.sums, self.means)) / max(self.count - 1, 1)
