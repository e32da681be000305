"""GTS: a GRU encoder with the goal-driven tree decoder (Xie and Sun, IJCAI 2019)."""

from dataclasses import dataclass

from mwp_methods import TreeMethod

TITLE = "GTS"
VERSION = 1
CITATION = """@inproceedings{xie2019goal,
  author = {Xie, Zhipeng and Sun, Shichao},
  title = {A Goal-Driven Tree-Structured Neural Model for Math Word Problems},
  booktitle = {IJCAI},
  year = {2019},
}"""


@dataclass(frozen=True, kw_only=True)
class GTS(TreeMethod):
    """The other methods build on this one, so its parts are in encoders/ and decoders/tree/."""
