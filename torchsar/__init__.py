from torchsar.checks import SamplingWarning
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.nn import ExactBackprojection, FactorizedBackprojection
