"""The neural methods. Each public module is a method, and holds only what its paper adds.

The names below are all that a method may import from here (docs/reference.md).
"""

from mwp_methods.bases.neural import NeuralMethod, TreeMethod
from mwp_methods.decoders.base import EncoderDecoder, Item
from mwp_methods.decoders.scoring import best_symbols
from mwp_methods.decoders.symbols import FORBIDDEN, Place, Symbols
from mwp_methods.decoders.tree.model import Batch, Seq2Tree
from mwp_methods.decoders.tree.teacher_forcing import Forced, symmetric_kl
from mwp_methods.encoders.base import Encoder, Encoding, Padded, Text
from mwp_methods.encoders.frozen import Reader
from mwp_methods.nn.batching import inference_batches
from mwp_methods.nn.layers import IMPOSSIBLE, Dropout, Gate, full_precision, indices, padded, send
from mwp_methods.nn.pretrained import stock_model
from mwp_methods.nn.states import Store, name_states
from mwp_methods.reranking.ensemble import Member, Panel, member_folder, train_members
from mwp_methods.reranking.reranker import Judge, clauses_to_go, kind_of
from mwp_methods.training.distributed import Machine, fast_kernels
from mwp_methods.training.method import ModelMethod
from mwp_methods.training.model import Found, Model
from mwp_methods.training.serialization import Tensors
from mwp_methods.training.solver import ModelSolver
from mwp_methods.training.supervised import Supervised
from mwp_methods.training.trainer import Group, Stage, Training

__all__ = [
    "FORBIDDEN",
    "IMPOSSIBLE",
    "Batch",
    "Dropout",
    "Encoder",
    "EncoderDecoder",
    "Encoding",
    "Forced",
    "Found",
    "Gate",
    "Group",
    "Item",
    "Judge",
    "Machine",
    "Member",
    "Model",
    "ModelMethod",
    "ModelSolver",
    "NeuralMethod",
    "Padded",
    "Panel",
    "Place",
    "Reader",
    "Seq2Tree",
    "Stage",
    "Store",
    "Supervised",
    "Symbols",
    "Tensors",
    "Text",
    "Training",
    "TreeMethod",
    "best_symbols",
    "clauses_to_go",
    "fast_kernels",
    "full_precision",
    "indices",
    "inference_batches",
    "kind_of",
    "member_folder",
    "name_states",
    "padded",
    "send",
    "stock_model",
    "symmetric_kl",
    "train_members",
]
