"""DICOM series as scanners store them: classic, enhanced, and Siemens mosaics."""

import struct
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

SPACING = (0.5, 0.8)


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def rounded(values):
    return [f"{value:.7f}" for value in np.ravel(values)]


def image(pixels, kind=uid.MRImageStorage, **values):
    dataset = item(
        SOPClassUID=kind, SeriesInstanceUID="1.2.3", StudyInstanceUID="1.2", Modality="MR"
    )
    dataset.set_pixel_data(np.ascontiguousarray(pixels, np.uint16), "MONOCHROME2", 16)
    dataset.update({"SeriesNumber": 1, "ImageType": ["ORIGINAL", "PRIMARY", "M"], **values})
    return dataset


def classic(pixels, corner, cosines, **values):
    """`cosines` are of a row, then of a column."""
    place = {"ImagePositionPatient": rounded(corner), "ImageOrientationPatient": rounded(cosines)}
    return image(pixels, PixelSpacing=list(SPACING), SliceThickness=2, **place, **values)


def enhanced(pages, corners, cosines, slopes, echoes=None, **values):
    time = values.get("AcquisitionNumber", 1)
    frames = [
        item(
            FrameContentSequence=[
                item(
                    StackID="1",
                    InStackPositionNumber=at + 1,
                    TemporalPositionIndex=time,
                    DimensionIndexValues=[1, at + 1, time],
                )
            ],
            PlanePositionSequence=[item(ImagePositionPatient=rounded(corner))],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=0)],
            MREchoSequence=[item(EffectiveEchoTime=echoes[at] if echoes else 5)],
        )
        for at, (corner, slope) in enumerate(zip(corners, slopes, strict=True))
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=rounded(cosines))],
        PixelMeasuresSequence=[item(PixelSpacing=list(SPACING), SliceThickness=2)],
    )
    groups = {
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    return image(pages, uid.EnhancedMRImageStorage, **groups, **values)


def mosaic(slices, corner, cosines, step, **values):
    """`step` leads from one tile's slice to the next."""
    count, rows, columns = slices.shape
    side = int(np.ceil(np.sqrt(count)))
    tiles = np.pad(slices, ((0, side**2 - count), (0, 0), (0, 0))).reshape(
        side, side, rows, columns
    )
    # The stated position is that of one large image with the same centre as the first slice.
    margins = (side - 1) / 2 * np.array([columns * SPACING[1], rows * SPACING[0]])
    dataset = classic(
        tiles.swapaxes(1, 2).reshape(side * rows, -1),
        corner - margins @ cosines,
        cosines,
        Manufacturer="SIEMENS",
        SpacingBetweenSlices=f"{np.linalg.norm(step):.6f}",
        ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"],
        **values,
    )
    header = _csa(
        NumberOfImagesInMosaic=("US", [count]),
        SliceNormalVector=("FD", rounded(step / np.linalg.norm(step))),
        AcquisitionMatrixText=("SH", [f"{rows}*{columns}"]),
    )
    dataset.private_block(0x29, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", header)
    return dataset


def _csa(**tags):
    data = b"SV10\4\3\2\1" + struct.pack("<2I", len(tags), 77)
    for name, (kind, values) in tags.items():
        data += struct.pack(
            "<64si4s3i", name.encode(), len(values), kind.encode(), 0, len(values), 77
        )
        for value in values:
            text = f"{value}\0".encode()
            data += struct.pack("<4i", len(text), len(text), 77, len(text))
            data += text + bytes(-len(text) % 4)
    return data


def write_series(folder, datasets, rng=None):
    """With `rng`, under names whose order means nothing."""
    Path(folder).mkdir(exist_ok=True)
    names = rng.permutation(len(datasets)) if rng else range(len(datasets))
    for name, dataset in zip(names, datasets, strict=True):
        dataset.save_as(Path(folder, f"{name}.dcm"), enforce_file_format=True)
    return folder
