"""The planner for matrix products: the shared budget, estimates, search and filters, with its own
costs and last stage."""

from __future__ import annotations

import math

import torch

from torchsar import checks
from torchsar.plan import decimation
from torchsar.plan.estimates import Estimates
from torchsar.plan.products.build import Builder, require_tables
from torchsar.plan.products.search import ProductSearch
from torchsar.plan.request import Request
from torchsar.products.arithmetic import MATRIX_DEVICES, PRODUCT_ERRORS
from torchsar.products.records import ProductPlan
from torchsar.stages import Algorithm

_TYPICAL_FILTERS = 8
_SLOW_RATIO, _SLOW_SECONDS = 10, 0.01  # from which keeping every pulse earns a warning


def plan(request: Request, algorithm: Algorithm) -> ProductPlan:
    """The last stage is polar format's plane-wave sum, so that former has the factorized plan."""
    if request.dtype != torch.complex64 and request.device.type in MATRIX_DEVICES:
        raise TypeError(f"{request.device} has no {request.dtype}: use .to(torch.complex64)")
    estimates, budget = Estimates.of(request, follow_look=False)
    level = max(budget.level(_TYPICAL_FILTERS), decimation.LEAST_BUDGET)
    passes = 1 if 5 * PRODUCT_ERRORS[1] < budget.total else 3

    def search(keep_pulses: bool) -> ProductSearch:
        return ProductSearch(estimates, level, budget.phase, passes, request.epsilon, keep_pulses)

    steps, seconds = search(algorithm == "exact").best(math.inf)
    if algorithm == "exact" and seconds > _SLOW_SECONDS:
        ratio = seconds / search(False).best(math.inf)[1]
        if ratio > _SLOW_RATIO:
            checks.warn(
                f"as matrix products, exact backprojection of this scene is about {ratio:,.0f} "
                "times the work of FactorizedBackprojection, which gives the same image",
                RuntimeWarning,
            )
    if algorithm == "exact":
        require_tables(len(request.pixels.frame) * math.prod(steps[-1].counts), len(request.pulses))
    return Builder(request, estimates, budget, steps[-1].counts).build(steps)
