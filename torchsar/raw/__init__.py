"""Raw echoes as `(samples, Geometry)`, ready for any former.

Every function takes `[..., pulses, count]` echoes and `[..., pulses, 3]` antenna positions, and is
batched and differentiable. A scatterer of amplitude one gives samples of about that magnitude. The
reference range that comes back is the middle of the ranges that the echoes hold.
"""

from torchsar.raw.chirp import Chirp
from torchsar.raw.dechirped import from_dechirped
from torchsar.raw.pulsed import from_chirp, from_profiles, from_replica

__all__ = ["Chirp", "from_chirp", "from_dechirped", "from_profiles", "from_replica"]
