"""A trained model as a reconstructor."""

import hashlib
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from parsrecon.backend.arrays import Array, ops_for
from parsrecon.certify.certificate import Certificate
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.data.scan import Scan
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.model_file import load_model
from parsrecon.networks.architecture import Model
from parsrecon.operators.acquisition import Acquisition
from parsrecon.simulation.masks import MaskSettings


class Network(Reconstructor):
    def __init__(self, model: Model, for_trajectories: Path | None = None) -> None:
        """`for_trajectories` is a model of the same architecture, for non-Cartesian scans."""
        self._for_trajectories = for_trajectories
        self.model, self.name = model, model.architecture.name
        self.keeps_coils, self.sets = model.architecture.keeps_coils, model.architecture.sets
        self.needs_grid = model.architecture.needs_grid
        self.chooses_gain = model.architecture.chooses_gain
        # One object for each choice, so that what was compiled for it is found again.
        self._variants: dict[Any, Network] = {(model.architecture, None): self}

    def for_scan(self, scan: Scan) -> Network:
        architecture = self.model.architecture.suited_to(
            scan.typical_mask | scan.padding, scan.coils
        )
        other = None if scan.is_cartesian else self._for_trajectories
        if (architecture, other) not in self._variants:
            model = replace(load_model(other) if other else self.model, architecture=architecture)
            self._variants.setdefault((architecture, other), Network(model))
        variant = self._variants[architecture, other]
        variant.label = self.label
        return variant

    def check_sampling(self, scan: Scan) -> None:
        super().check_sampling(scan)
        if not scan.is_cartesian:
            self.model.architecture.check_off_grid()

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        ops = ops_for(kspace)
        weights = {name: ops.real_like(value, kspace) for name, value in self.model.weights.items()}
        return self.model.architecture.reconstruct(weights, kspace, acquisition)

    @property
    def settings(self) -> dict[str, Any]:
        architecture, weights = self.model.architecture, self.model.weights
        digest = hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights)))
        return {"method": self.name, "weights": digest.hexdigest()[:16], **asdict(architecture)}

    @property
    def work(self) -> float:
        return self.model.architecture.work

    @property
    def is_faster_compiled(self) -> bool:
        return self.model.architecture.is_faster_compiled

    @cached_property
    def certificate(self) -> Certificate | None:
        return self.model.architecture.certificate(self.model.weights)

    def spectra(self, acquisition: Acquisition | None = None) -> list[LayerSpectrum]:
        acquisition = acquisition or Acquisition(
            MaskSettings().draw((256, 256))[None, None].astype("float32")
        )
        return self.model.architecture.spectra(self.model.weights, acquisition)
