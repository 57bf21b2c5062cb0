"""Files of settings and named arrays: models and checkpoints. They are data, and run no code."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.data.limits import check_bytes
from parsrecon.errors import InputError
from parsrecon.io.faults import parsing
from parsrecon.io.formats import sniff
from parsrecon.io.formats.hdf5 import create_hdf5, store
from parsrecon.io.isolation.hdf5 import Hdf5File
from parsrecon.io.provenance import Record, encode_record


def write_weights(path: Path, kind: str, arrays: dict[str, np.ndarray], **fields: Any) -> None:
    with create_hdf5(path, lambda: encode_record(kind, **fields)) as file:
        for name, array in arrays.items():
            store(file, name, np.asarray(array))


def read_weights(path: Path, kind: str) -> tuple[dict[str, np.ndarray], Record]:
    with parsing():
        file = Hdf5File(path) if sniff(path) == "hdf5" else None
        if file is None or file.record.get("kind") != kind:
            raise InputError(f"it is not a parsrecon {kind}; `parsrecon train` makes one")
        check_bytes((sum(math.prod(dataset.shape) for dataset in file.datasets.values()),))
        return file.read_all(), file.record
