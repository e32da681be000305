"""BERT2Tree: a pretrained Hugging Face encoder with GTS's decoder."""

from dataclasses import dataclass

from mwp_harness import Problem, UserError
from mwp_methods import EncoderDecoder, Seq2Tree, TreeMethod

TITLE = "BERT2Tree"
VERSION = 1
CITATION = """@inproceedings{devlin2019bert,
  author = {Devlin, Jacob and Chang, Ming-Wei and Lee, Kenton and Toutanova, Kristina},
  title = {{BERT}: Pre-training of Deep Bidirectional Transformers for Language Understanding},
  booktitle = {NAACL},
  year = {2019},
}"""


class RankTokenSeq2Tree(Seq2Tree):
    """SCL's quantity embedding: each quantity is the token for its rank by value."""

    NUMBER_TOKENS = 20

    def number_tokens(self, problem: Problem) -> list[int]:
        """Return each quantity's rank among the distinct values, in ascending order."""
        ranked = sorted(set(problem.values))
        return [min(ranked.index(value), self.NUMBER_TOKENS - 1) for value in problem.values]


@dataclass(frozen=True, kw_only=True)
class BERT2Tree(TreeMethod):
    """The encoder is in encoders/transformer.py, since MathSolver and SCL use it too."""

    rank_tokens: bool = False
    """Encode each quantity by its rank by value, as SCL does, instead of by one shared token."""

    encoder: str = "hfl/chinese-bert-wwm"
    layers: int = 0
    hidden_size: int = 768
    epochs: int = 100
    batch_size: int = 8
    optimizer: str = "adamw"
    encoder_lr: float = 1e-5
    decoder_lr: float = 1e-4
    halve_every: int = 25

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rank_tokens and self.MODEL is not Seq2Tree:
            raise UserError(
                f"rank_tokens=true cannot be combined with MODEL={self.MODEL.__name__}."
            )

    def get_model_class(self) -> type[EncoderDecoder]:
        return RankTokenSeq2Tree if self.rank_tokens else self.MODEL
