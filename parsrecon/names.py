"""The names that options offer. This imports nothing, so that help and completion stay quick."""

DEFAULT_METHOD = "parseval"
METHOD_NAMES = (
    DEFAULT_METHOD,
    "zero-filled",
    "wavelet",
    "tv",
    "sense",
    "landweber",
    "tikhonov",
    "deep-prior",
    "analytic-prior",
)
ARCHITECTURE_NAMES = ("ridge", "deepmrinet", "unet", "dagan", "lista", "learned-tikhonov")
POINT_KINDS = ("uniform", "gaussian", "radial", "level", "poisson")
LINE_KINDS = ("gaussian-lines", "random", "equispaced", "equispaced-fraction")
KINDS = POINT_KINDS + LINE_KINDS
DEVICES = ("auto", "numpy", "cpu", "gpu")
