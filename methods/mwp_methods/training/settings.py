"""The settings of the training loop. The defaults are GTS's, from its paper."""

from dataclasses import dataclass, field
from math import ceil

from mwp_harness.toolkit import INCIDENTAL, check_name, require


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    epochs: int = 80
    batch_size: int = 64
    micro_batch_size: int = field(default=0, metadata=INCIDENTAL)
    """Gradient accumulation: the maximum examples in one forward pass. 0 is the entire batch."""
    optimizer: str = "adam"
    muon_pretrained: bool = False
    """If true, Muon also updates a pretrained encoder's matrices; otherwise AdamW does."""
    encoder_lr: float = 1e-3
    decoder_lr: float = 1e-3
    weight_decay: float = 1e-5
    schedule: str = "halve"
    """`halve` every `halve_every` epochs, `linear` to 0, `drop` tenfold after a third, `flat`."""
    halve_every: int = 20
    warmup: float = 0.0
    """The warm-up length in batches or, if below 1, as a fraction of all batches."""
    clip_norm: float = 0.0

    valid_every: int = 1
    """The validation interval in epochs."""
    checkpoint_seconds: float = field(default=120.0, metadata=INCIDENTAL)
    """The minimum interval between checkpoints. At 0 every step is checkpointed."""
    precision: str = "auto"
    """For the encoder and Muon in training: `fp32`, `bf16`, or `auto` (bf16 if native)."""

    def __post_init__(self) -> None:
        check_name("optimizer", self.optimizer, ("adam", "adamw", "muon"))
        check_name("schedule", self.schedule, ("halve", "linear", "drop", "flat"))
        check_name("precision", self.precision, ("auto", "fp32", "bf16"))
        require(self, "epochs batch_size halve_every valid_every", least=1)
        require(self, "encoder_lr decoder_lr weight_decay", least=0)
        require(self, "micro_batch_size warmup clip_norm checkpoint_seconds", least=0)

    def count_steps(self, example_count: int) -> int:
        """Return the number of batches in all epochs over `example_count` examples."""
        return ceil(example_count / self.batch_size) * self.epochs
