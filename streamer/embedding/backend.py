"""From a raw embedding to a unit vector in which handsets matter little, and its place among reference voices."""

from dataclasses import dataclass

import numpy as np

from streamer.arrays import Floats

_NEAREST = 30


@dataclass(frozen=True, eq=False)
class Backend:
    """`projection` is (raw, dimensions), `center` (dimensions,), and `cohort` (dimensions, speakers).

    An empty projection keeps the raw embedding whole, and an empty cohort is near no one.
    """

    projection: Floats
    center: Floats
    cohort: Floats

    @staticmethod
    def plain(dimensions: int) -> "Backend":
        """Leaves the cosine as it is."""
        shapes = (0, dimensions), (dimensions,), (dimensions, 0)
        return Backend(*(np.zeros(shape, np.float32) for shape in shapes))

    def vectors(self, raw: Floats) -> Floats:
        return unit(self.projected(raw))

    def projected(self, raw: Floats) -> Floats:
        return (raw @ self.projection if self.projection.size else raw) - self.center

    def nearness(self, vectors: Floats) -> Floats:
        """The mean of each unit vector's highest cosines with the cohort: how common a kind of voice it is."""
        if not self.cohort.size:
            return np.zeros(len(vectors), np.float32)
        nearest = np.sort(vectors @ self.cohort, axis=1)[:, -_NEAREST:]
        mean: Floats = nearest.sum(axis=1) / nearest.shape[1]
        return mean


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-20)[..., None]
    return scaled
