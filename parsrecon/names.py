"""The names that options offer. This imports nothing, so that help and completion stay quick."""

AUDITED_METHODS = ("parseval", "wavelet", "zero-filled")
DEFAULT_METHOD = "parseval"
# The one register of each: a name, and its `module:Class`, which is imported when it is used.
METHODS = {
    "zero-filled": "zero_filled:ZeroFilled",
    "wavelet": "compressed_sensing:Wavelet",
    "tv": "compressed_sensing:TotalVariation",
    "sense": "least_squares:Sense",
    "landweber": "least_squares:Landweber",
    "tikhonov": "least_squares:Tikhonov",
    "grappa": "grappa:Grappa",
    "deep-prior": "deep_prior:DeepPrior",
    "analytic-prior": "analytic_prior:AnalyticPrior",
}
ARCHITECTURES = {
    "ridge": "ridge:Ridge",
    "deepmrinet": "deepmrinet:DeepMRINet",
    "unet": "unet:UNet",
    "dagan": "unet:Dagan",
    "lista": "lista:Lista",
    "learned-tikhonov": "learned_tikhonov:LearnedTikhonov",
}
METHOD_NAMES = (DEFAULT_METHOD, *METHODS)
ARCHITECTURE_NAMES = tuple(ARCHITECTURES)
POINT_KINDS = ("uniform", "gaussian", "radial", "level", "poisson")
LINE_KINDS = ("gaussian-lines", "random", "equispaced", "equispaced-fraction")
KINDS = POINT_KINDS + LINE_KINDS
LOSSES = ("log-mse", "l1", "ssim")
DEVICES = ("auto", "numpy", "cpu", "gpu")
TRAJECTORY_KINDS = ("radial", "radial-even", "spiral")
MIXED_TRAJECTORIES = "mixed"
"""What `train` takes for spokes and spirals alike."""
