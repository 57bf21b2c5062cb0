"""How to train."""

import math
from dataclasses import dataclass, field

from parsrecon.errors import SettingError
from parsrecon.names import LOSSES
from parsrecon.networks.architecture import Architecture
from parsrecon.networks.stages import DEFAULT_GAIN
from parsrecon.training.defences import Defences
from parsrecon.training.sampling import Sampling

OPTIMIZERS = ("adam", "sgd")


@dataclass(frozen=True)
class TrainSettings:
    """Training ends at the first of its limits; with none, when validation stalls."""

    steps: int | None = None
    epochs: float | None = None
    """An epoch draws as many pixels in patches as the training set has."""
    minutes: float | None = None
    batch_size: int | None = None
    """Over all devices and workers. None: 16 for each GPU, and 2 to 8 on a CPU, by its cores."""
    loss: str = LOSSES[0]
    optimizer: str = "adam"
    learning_rate: float | None = None
    """None: the architecture's own."""
    sampling: Sampling = field(default_factory=Sampling)
    defences: Defences = field(default_factory=Defences)
    dial: bool = False
    """Train a ridge cascade for every maximum gain, not just its own."""
    vgg: str | None = None
    """For DAGAN's perceptual term: `imagenet`, or a Keras weights file of VGG16."""
    mixed_precision: bool = False
    """Convolve in bfloat16. The weights, the saved model and its bound stay float32."""
    seed: int = 0
    device: str = "auto"
    jobs: int | None = None
    """Cores to use. None: all. The model does not depend on it."""

    def __post_init__(self) -> None:
        sizes = (self.steps, self.epochs, self.minutes, self.batch_size, self.learning_rate)
        if self.jobs is not None and self.jobs < 1:
            raise SettingError("training needs at least one core")
        if not all(size is None or 0 < size < math.inf for size in sizes):
            raise SettingError("the limits, the batch size and the learning rate must be positive")
        if self.optimizer not in OPTIMIZERS:
            raise SettingError(f"the optimizer is one of {', '.join(OPTIMIZERS)}")
        if self.loss not in LOSSES:
            raise SettingError(f"the loss is one of {', '.join(LOSSES)}")

    def check_against(self, architecture: Architecture) -> None:
        """Refuse a setting that would have no effect."""
        if self.dial:
            architecture.dial_options(DEFAULT_GAIN)
        if self.sampling.trajectory:
            architecture.check_off_grid()
        if self.loss != LOSSES[0] and architecture.is_adversarial:
            raise SettingError("the dagan architecture has a loss of its own; drop --loss")
        if self.vgg and not architecture.is_adversarial:
            raise SettingError("only the dagan architecture has a perceptual loss")
        if self.mixed_precision and 4 not in map(len, architecture.weight_shapes().values()):
            raise SettingError(f"{architecture.name} whitens its filters, which needs float32")
