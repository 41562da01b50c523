"""The default scorer for views that a calibration was not fitted to: each cosine is first put on the fitted scale."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamer.arrays import Floats
from streamer.decision.calibration import Alignment, Calibration, Line
from streamer.decision.cohort import IDENTICAL
from streamer.engine.analysis import Reading
from streamer.engine.cosine import CosineScorer
from streamer.engine.views import EXTERNAL, CallVectors, SpeakerVectors, Views

_AS_IT_IS = Alignment(1, 0)


class AlignedScorer(CosineScorer):
    """A call's vector carries the scales, and the shift in one more dimension, where every template has a 1.

    So a template does not depend on the alignments. A view with a scale of 0 has no say.
    """

    def __init__(self, views: Views, calibration: Calibration, external: Sequence[Alignment] = ()) -> None:
        """`external` takes the place of that view's alignment: through a telephone, and between microphones."""
        super().__init__(views, calibration.view_weights, calibration.cohort)
        lines: list[Mapping[str, Alignment]] = [calibration.alignments | {EXTERNAL: one} for one in external]
        table = [
            [line.get(view, _AS_IT_IS) for view in views.columns] for line in lines or [calibration.alignments] * 2
        ]
        scales = np.array([[one.scale for one in line] for line in table], np.float32)
        self._shifts = self._weights * np.array([[one.shift for one in line] for line in table], np.float32)
        self._has_say = scales[Line.TELEPHONE] > 0
        self._scales = np.ones((2, views.dimensions), np.float32)
        for columns, scale in zip(views.columns.values(), scales.T, strict=True):
            self._scales[:, columns] = scale[:, None]
        # Nothing tells the scale of an unknown model's wide band.
        self._best_line = Line.MICROPHONE if EXTERNAL in calibration.alignments else Line.WIDEBAND

    def template_of(self, speaker: SpeakerVectors) -> Floats:
        template = super().template_of(speaker)
        vectors = self.vectors(template[None])[0]
        return np.concatenate([np.pad(vectors, ((0, 0), (0, 1)), constant_values=1).ravel(), template[vectors.size :]])

    def call_vectors(self, reading: Reading) -> CallVectors:
        calls = super().call_vectors(reading)
        heard, kind = calls.heard & self._has_say, np.minimum(calls.line, Line.MICROPHONE)
        vectors = np.column_stack([calls.vectors * self._scales[kind], np.vecdot(heard, self._shifts[kind])])
        return calls._replace(vectors=vectors, heard=heard, line=np.minimum(calls.line, self._best_line))

    def alike(self, some: Floats, others: Floats) -> Floats:
        """Whether two voiceprints are of one recording shows only in their plain cosines."""
        some, others, weights = some[..., :-1], others[..., :-1], self._weights[Line.TELEPHONE]
        identical = super().alike(some, others) > IDENTICAL * weights.sum()
        aligned = super().alike(some * self._scales[Line.TELEPHONE], others) + self._shifts[Line.TELEPHONE].sum()
        return np.where(identical, 1, np.clip(aligned / weights[self._has_say].sum(), -1, IDENTICAL))
