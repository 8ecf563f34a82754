"""From a file or a collection to a located image, in one call."""

from torchsar.imaging.form import form_image, quick_look
from torchsar.imaging.job import ALGORITHMS
from torchsar.io import Image

__all__ = ["ALGORITHMS", "Image", "form_image", "quick_look"]
