"""The one gate for loading images, the 0-1000 grid, and images that are cheap to derive."""

from peria.images.loading import load_image
from peria.images.picture import Picture

__all__ = ["Picture", "load_image"]
