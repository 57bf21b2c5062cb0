"""How the parts of a certified cascade add up to its bound. docs/certificate.md has the proof."""

import math
from dataclasses import dataclass, replace

import numpy as np

from parsrecon.certify.certificate import cascade_bound
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.network import Network
from parsrecon.networks.architecture import Weights
from parsrecon.networks.deepmrinet import DeepMRINet
from parsrecon.networks.ridge import Ridge
from parsrecon.operators.acquisition import Acquisition


@dataclass(frozen=True)
class Spend:
    """One part of a cascade, and what it costs of the squared bound."""

    name: str
    cost: float
    bound_so_far: float
    denoiser_bound: float | None = None
    data_step: float | None = None
    """Both are None for a part that is no stage."""


def bound_spending(method: Reconstructor, acquisition: Acquisition) -> list[Spend]:
    """The parts, whose costs add up to the squared bound. Empty if it is no such sum.

    >>> from parsrecon import load_method
    >>> lines = Acquisition(np.resize(np.float32([1, 0]), (1, 1, 32, 32)))
    >>> round(sum(part.cost for part in bound_spending(load_method(max_gain=3), lines)), 3)
    9.0
    """
    if not (isinstance(method, Network) and (proof := method.certificate)):
        return []
    architecture, weights = method.model.architecture, method.model.weights
    if isinstance(architecture, DeepMRINet):
        stages = _deepmrinet_stages(architecture, weights)
    elif isinstance(architecture, Ridge) and architecture.parseval:
        steps = np.ravel(architecture.settings(weights, acquisition).data_step)
        stages = [(1.0, step) for step in steps.tolist()]
    else:
        return []

    parts = [Spend("zero-filled start", 1.0, 1.0)]
    for count, stage in enumerate(stages, 1):
        after = cascade_bound(stages[:count])
        # Steps in float32 may round to just past the bound that was proved for them.
        if math.isclose(after, proof.gain_bound, rel_tol=1e-6):
            after = proof.gain_bound
        parts.append(Spend(f"stage{count}", _rise(parts[-1], after), after, *stage))
    if proof.scaling == "none":
        parts.append(Spend("intensity scale", _rise(parts[-1], proof.gain_bound), proof.gain_bound))
    return parts


def _rise(before: Spend, after: float) -> float:
    return (after - before.bound_so_far) * (after + before.bound_so_far)


def _deepmrinet_stages(network: DeepMRINet, weights: Weights) -> list[tuple[float, float]]:
    """Each denoiser's bound, and its data step."""
    # With a vanishing data step, a cascade of one stage has the bound of that stage's denoiser.
    denoiser = replace(network, stages=1, lambdas=(math.ulp(1),))

    def as_first(prefix: str) -> Weights:
        own = (name for name in weights if name.startswith(prefix))
        return {name.replace(prefix, "stage1."): weights[name] for name in own}

    return [
        (denoiser.certificate(as_first(f"stage{number}.")).gain_bound, step)
        for number, step in enumerate(network.data_steps, 1)
    ]
