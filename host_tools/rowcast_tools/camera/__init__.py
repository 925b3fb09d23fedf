"""What a bundle's frames hold, how they become the model's input, and how files become frames."""

from .attaching import attach_camera
from .inputs import frame_of_tensor, read_frame

__all__ = ["attach_camera", "frame_of_tensor", "read_frame"]
