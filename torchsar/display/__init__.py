"""Pictures of images, point responses and collections. Matplotlib is imported on first use."""

from torchsar.display.image import show
from torchsar.display.plots import show_geometry, show_response

__all__ = ["show", "show_geometry", "show_response"]
