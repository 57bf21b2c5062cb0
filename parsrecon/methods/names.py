"""The built-in methods' names. This imports nothing, so that help and completion stay quick."""

DEFAULT_METHOD = "parseval"
METHOD_NAMES = (DEFAULT_METHOD, "zero-filled", "wavelet", "tv", "sense")
