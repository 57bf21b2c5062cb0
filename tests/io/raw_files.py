"""ISMRMRD files written with the format's own package, and the images that they hold."""

import ismrmrd
import numpy as np
from ismrmrd import xsd

from tests.samples import dft_matrix

AXIAL = np.eye(3)
NOISE, REFERENCE, BOTH, REVERSED = 19, 20, 21, 22


def encoding(matrix, recon=None, mm=2.0, mode=None, centres=None, limits=(), **parallel):
    """`matrix` and `recon` are (readout, line[, partition]), with voxels of `mm` in both."""
    matrix, recon = ((*sizes, 1)[:3] for sizes in (matrix, recon or matrix))

    def space(sizes):
        return xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(**dict(zip("xyz", sizes, strict=True))),
            fieldOfView_mm=xsd.fieldOfViewMm(x=mm * sizes[0], y=mm * sizes[1], z=mm * sizes[2]),
        )

    centres = centres or [size // 2 for size in matrix[1:]]
    steps = {f"kspace_encoding_step_{at}": (0, centres[at - 1], matrix[at] - 1) for at in (1, 2)}
    counters = {
        name: xsd.limitType(minimum=low, center=middle, maximum=high)
        for name, (low, middle, high) in (steps | dict(limits)).items()
    }
    return xsd.encodingType(
        encodedSpace=space(matrix),
        reconSpace=space(recon),
        encodingLimits=xsd.encodingLimitsType(**counters),
        trajectory=xsd.trajectoryType.CARTESIAN,
        parallelImaging=xsd.parallelImagingType(
            accelerationFactor=xsd.accelerationFactorType(
                kspace_encoding_step_1=1, kspace_encoding_step_2=1
            ),
            calibrationMode=mode and xsd.calibrationModeType(mode),
            **parallel,
        ),
    )


def readout(values, line=0, partition=0, flags=(), directions=AXIAL, trajectory=None, **fields):
    """From (coil, sample) values. `fields` are counters or fields of the readout's header."""
    made = ismrmrd.Acquisition.from_array(np.ascontiguousarray(values, np.complex64), trajectory)
    made.center_sample = values.shape[1] // 2
    made.idx.kspace_encode_step_1, made.idx.kspace_encode_step_2 = line, partition
    made.read_dir[:], made.phase_dir[:], made.slice_dir[:] = directions
    for flag in flags:
        made.set_flag(flag)
    for name, value in fields.items():
        owner = made.idx if hasattr(made.idx, name) else made
        if np.ndim(value):
            getattr(owner, name)[: len(value)] = list(value)
        else:
            setattr(owner, name, value)
    return made


def lines(kspace, chosen=slice(None), first=0, **fields):
    """From (coil, readout, line[, partition]). Counters start at the line `first`."""
    kspace = kspace.reshape(*kspace.shape[:3], -1)
    return [
        readout(kspace[:, :, line, partition], line - first, partition, **fields)
        for partition in range(kspace.shape[3])
        for line in np.arange(kspace.shape[2])[chosen].tolist()
    ]


def write_raw(path, readouts, *encodings, **sections):
    conditions = xsd.experimentalConditionsType(H1resonanceFrequency_Hz=63_500_000)
    with ismrmrd.File(path, "w") as file:
        file["dataset"].header = xsd.ismrmrdHeader(
            experimentalConditions=conditions, encoding=list(encodings), **sections
        )
        file["dataset"].acquisitions = readouts
    return path


def to_kspace_3d(volumes):
    """Of (coil, x, y, z)."""
    matrices = [dft_matrix(size) for size in volumes.shape[1:]]
    return np.einsum("cxyz,xi,yj,zk->cijk", volumes, *matrices, optimize=True)
