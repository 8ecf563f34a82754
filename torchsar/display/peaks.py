"""A Matplotlib image that keeps its bright points however small it is drawn."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from matplotlib.image import AxesImage
from scipy.ndimage import maximum_filter


class PeakImage(AxesImage):
    """Each dot of the output shows the brightest pixel under it.

    Matplotlib's own filters average such a pixel away, or skip it. The number of dots is known only
    while drawing, since it changes with the layout, the zoom and a saved file's resolution.
    """

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        values, box = self.get_array(), self.get_window_extent(renderer)
        assert values is not None
        dots = np.maximum(np.abs([box.height, box.width]) * magnification, 1)
        size = [math.ceil(pixels) for pixels in values.shape / dots]
        if unsampled or max(size) == 1:
            return super().make_image(renderer, magnification, unsampled)
        peaks = maximum_filter(np.ma.filled(values, -np.inf), size)
        # Edges are rounded to whole dots, so the outermost may be centred a whole dot inside.
        for lines, count in zip((peaks, peaks.T), size, strict=True):
            for edge in (lines, lines[::-1]):
                edge[:count] = np.maximum(edge[:count], edge[0])
        spread = copy.copy(self)
        spread.set_data(peaks)
        return AxesImage.make_image(spread, renderer, magnification, unsampled)
