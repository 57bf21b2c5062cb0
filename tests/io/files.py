"""Files written as other programs write them, with no code of the package."""

import h5py
import numpy as np
import pydicom


def header(encoded, recon, limits=None, fov=None, trajectory="cartesian", prefix=""):
    """ISMRMRD XML. `limits` is (centre, maximum), and `fov` the two fields of view."""
    fov = fov or (encoded, recon)

    def tag(name, *inside):
        return f"<{prefix}{name}>{''.join(map(str, inside))}</{prefix}{name}>"

    def space(name, matrix, mm):
        sizes, spans = (map(tag, "xyz", (*values, 1)[:3], strict=True) for values in (matrix, mm))
        return tag(name, tag("matrixSize", *sizes), tag("fieldOfView_mm", *spans))

    centre, maximum = limits or (encoded[1] // 2, encoded[1] - 1)
    step = tag(
        "kspace_encoding_step_1", tag("minimum", 0), tag("maximum", maximum), tag("center", centre)
    )
    encoding = tag(
        "encoding",
        space("encodedSpace", encoded, fov[0]),
        space("reconSpace", recon, fov[1]),
        tag("encodingLimits", step),
        tag("trajectory", trajectory),
    )
    namespace = f"xmlns{':' + prefix[:-1] if prefix else ''}"
    return f'<ismrmrdHeader {namespace}="http://www.ismrm.org/ISMRMRD">{encoding}</ismrmrdHeader>'


def write_hdf5(path, attrs=(), **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attrs)
    return path


def write_matlab73(path, **arrays):
    """Axes are given in MATLAB's order, and stored reversed as MATLAB does."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if np.iscomplexobj(array):
                array = np.rec.fromarrays([array.real, array.imag], names="real,imag")
            file[name] = array.T
            file[name].attrs["MATLAB_class"] = np.bytes_("single")
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")
    return path


_COUNTERS = "kspace_encode_step_1 kspace_encode_step_2 average slice contrast phase repetition set"
_SHORTS = (
    "number_of_samples active_channels discard_pre discard_post center_sample "
    "encoding_space_ref trajectory_dimensions"
)
_HEAD = np.dtype(
    [("flags", "<u8")]
    + [(name, "<u2") for name in _SHORTS.split()]
    + [(name, "<f4", 3) for name in ("position", "read_dir", "phase_dir", "slice_dir")]
    + [("idx", [(name, "<u2") for name in _COUNTERS.split()])]
)


def write_ismrmrd(path, xml, readouts):
    """Each readout is ((coil, sample) values, header fields), with `line` and `flag` for short."""
    table = np.zeros(len(readouts), [("head", _HEAD), ("data", h5py.vlen_dtype(np.float32))])
    for at, (values, fields) in enumerate(readouts):
        fields = {"center_sample": values.shape[1] // 2, **fields}
        fields["active_channels"], fields["number_of_samples"] = values.shape
        fields["kspace_encode_step_1"] = fields.pop("line", 0)
        fields["flags"] = (1 << fields.pop("flag", 0)) >> 1
        for name, value in fields.items():
            (table["head"]["idx"] if name in _COUNTERS.split() else table["head"])[name][at] = value
        table["data"][at] = np.ascontiguousarray(values, np.complex64).view(np.float32).ravel()
    return write_hdf5(path, **{"dataset/xml": [xml.encode()], "dataset/data": table})


def write_dicom(path, pixels, position, series="1.2.3"):
    image = pydicom.Dataset()
    image.SOPClassUID, image.SeriesInstanceUID = pydicom.uid.MRImageStorage, series
    image.set_pixel_data(pixels, "MONOCHROME2", 16)
    image.PatientName, image.RescaleSlope, image.RescaleIntercept = "Jane^Doe", 2, 0
    image.ImageOrientationPatient, image.ImagePositionPatient = [1, 0, 0, 0, 1, 0], [5, 6, position]
    image.PixelSpacing = [0.5, 0.8]
    image.save_as(path, enforce_file_format=True)
