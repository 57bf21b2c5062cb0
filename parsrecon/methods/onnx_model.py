"""An exported model, run by ONNX Runtime.

ONNX Runtime has no complex numbers, and a file does not say what its inputs mean. Their names and
declared shapes are all there is to go by.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from parsrecon.backend.arrays import from_channels, root_sum_of_squares, to_channels
from parsrecon.backend.threads import allowed_cores
from parsrecon.errors import InputError, SettingError
from parsrecon.methods.interface import Interface
from parsrecon.methods.own_model import OwnModel, users_code
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import crop

# In the order that they are tried: `masked_kspace` is no mask.
_NAMES = {
    "kspace": r"k[-_ ]?space|ksp|^k$",
    "image": r"image|img|zero",
    "maps": r"map|sens|csm",
    "mask": r"mask",
}
_DTYPES = {"float": "float32", "double": "float64"}


class _Input(NamedTuple):
    name: str
    shape: tuple[int | None, ...]
    """None where any size will do."""
    dtype: str

    @classmethod
    def of(cls, node: Any) -> _Input:
        kind = node.type.removeprefix("tensor(").removesuffix(")")
        shape = tuple(size if isinstance(size, int) else None for size in node.shape)
        return cls(node.name, shape, _DTYPES.get(kind, kind))

    @property
    def channel_axis(self) -> int | None:
        """That of the real and imaginary parts, or a last one of length 1."""
        if len(self.shape) > 2 and self.shape[-1] in (1, 2):
            return -1
        return -3 if self.shape[-3:-2] == (2,) else None

    @property
    def is_complex(self) -> bool:
        return self.channel_axis is not None and self.shape[self.channel_axis] == 2

    @property
    def plane(self) -> tuple[int | None, ...]:
        """Its rows and columns."""
        return (1, *self.shape[: -1 if self.channel_axis == -1 else None])[-2:]

    def arranged(self, values: np.ndarray) -> np.ndarray:
        """(1, coil, row, column) values in its layout, as far as they fit."""
        if self.is_complex:
            values = to_channels(values, self.channel_axis or -1)
        elif self.channel_axis:
            values = values[..., None]
        while values.ndim > len(self.shape) and len(values) == 1:
            values = values[0]
        return values[(None,) * (len(self.shape) - values.ndim)].astype(self.dtype)


class Onnx(OwnModel):
    """`input` is `kspace` or `image`, for a model whose input's name does not say.

    `output` names the image among several outputs. With `peak`, the data is scaled so that the
    zero-filled image has that peak, and the result is scaled back.
    """

    name = "onnx"
    is_differentiable = False

    def __init__(
        self,
        file: Path,
        input: str | None = None,
        output: str | None = None,
        peak: float | None = None,
    ) -> None:
        if input not in (None, "kspace", "image") or not (peak is None or 0 < peak < np.inf):
            raise SettingError("an ONNX model's input is kspace or image, and its peak is positive")
        self.label, self._peak = str(file), peak
        self._session = _session(file)
        self._by_role = self._roles(list(map(_Input.of, self._session.get_inputs())), input)
        self._output = self._image_output(
            [node.name for node in self._session.get_outputs()], output
        )
        mask, image = self._by_role.get("mask"), self._by_role.get("image")
        has_maps = "maps" in self._by_role or bool(image and image.is_complex)
        # PyTorch's exporter keeps the weights in a second file.
        weights = Path(f"{file}.data")
        super().__init__(
            Interface(has_maps, has_maps, takes_only_lines=bool(mask and mask.plane[0] == 1)),
            [file, weights] if weights.exists() else [file],
            {"input": input, "output": output, "peak": peak},
        )

    @classmethod
    def setting_types(cls) -> dict[str, type]:
        return {"input": str, "output": str, "peak": float}

    def _roles(self, inputs: list[_Input], first: str | None) -> dict[str, _Input]:
        roles: list[str | None] = [
            next((role for role in _NAMES if re.search(_NAMES[role], each.name, re.I)), None)
            for each in inputs
        ]
        if first:
            roles[:1] = [first]
        elif roles == [None] and not inputs[0].is_complex:
            roles = ["image"]
        if roles[:1] == [None]:
            raise InputError(
                f"the name of {self}'s input, {inputs[0].name!r}, does not say what it takes; "
                "add ,input=kspace or ,input=image"
            )
        if None in roles or len(set(roles)) < len(roles) or not {"kspace", "image"} & set(roles):
            raise InputError(
                f"{self} has the inputs {', '.join(each.name for each in inputs)}; export it with "
                "input names from kspace, image, mask and maps"
            )
        by_role = dict(zip(map(str, roles), inputs, strict=True))
        for role in ("kspace", "maps"):
            if role in by_role and not by_role[role].is_complex:
                raise InputError(
                    f"{self} takes its {role} with no axis of 2 for the real and imaginary parts; "
                    "export it with that as the last axis"
                )
        return by_role

    def _image_output(self, names: list[str], chosen: str | None) -> str:
        if chosen in names:
            return chosen
        if chosen or len(names) > 1 or re.search(_NAMES["kspace"], names[0], re.I):
            raise InputError(
                f"{self} returns {', '.join(names)}; name the one that is the image with ,output="
            )
        return names[0]

    def _image(self, kspace: np.ndarray, acquisition: Acquisition) -> np.ndarray:
        scale, coil_images = 1.0, acquisition.zero_filled_coils(kspace)
        if self._peak:
            scale = self._peak / (float(root_sum_of_squares(coil_images).max()) or 1)
        values = self._inputs(scale * kspace, acquisition)
        if wanted := self._by_role.get("image"):
            merge = acquisition.combine if wanted.is_complex else root_sum_of_squares
            image = scale * merge(coil_images)[:, None]
            shape = self._image_shape
            values["image"] = crop(image, shape) if shape and shape == wanted.plane else image
        feed = {each.name: self._fitted(each, values[role]) for role, each in self._by_role.items()}
        with users_code(self):
            (result,) = self._session.run([self._output], feed)
            layout = _Input(self._output, result.shape, "")
        if layout.is_complex:
            result = from_channels(result.astype(np.float32), layout.channel_axis or -1)
        return result.astype(np.complex64) / np.float32(scale)

    def _fitted(self, wanted: _Input, values: np.ndarray) -> np.ndarray:
        values = wanted.arranged(values)
        sizes = zip(wanted.shape, values.shape, strict=False)
        if values.ndim != len(wanted.shape) or any(
            fixed not in (None, own) for fixed, own in sizes
        ):
            shape = ", ".join("any" if size is None else str(size) for size in wanted.shape)
            raise InputError(
                f"{self} takes {wanted.name} of shape ({shape}), and this scan's is "
                f"{values.shape}; export it for that shape, or with dynamic axes"
            )
        return np.ascontiguousarray(values)


def _session(file: Path) -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise InputError(f"{file} needs ONNX Runtime; install parsrecon[onnx]") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = allowed_cores(), 4
    # Idle threads would spin on the cores that the surrogates need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with users_code(file):
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
