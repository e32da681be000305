"""A BERT with frozen lower layers, whose output is cached, and trainable upper layers.

Both operate on packed tokens, [tokens, size]. Only attention uses the padded layout.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mwp_harness import UserError
from mwp_methods.encoders.base import Encoding, Padded, Text
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.encoders.transformer import BERT_FAMILY, TransformerEncoder
from mwp_methods.nn.layers import IMPOSSIBLE
from mwp_methods.nn.states import Store, name_states


class CachedEncoder(TransformerEncoder):
    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        metadata: dict[str, Any],
        number_token_count: int,
        settings: EncoderSettings,
    ) -> None:
        if model.config.model_type not in BERT_FAMILY:
            requirement = (
                f"needs a BERT or a RoBERTa, and {metadata['name']} is a {model.config.model_type}."
            )
            if settings.NAMED_BY != "encoder":  # cache_frozen is then not a user setting
                raise UserError(f"The {settings.NAMED_BY} {requirement}")
            raise UserError(f"cache_frozen {requirement} Add --set cache_frozen=false.")
        super().__init__(model, tokenizer, metadata, number_token_count, settings)
        self.frozen_layer_count = settings.frozen_layers
        for part in (model.embeddings, *model.encoder.layer[: self.frozen_layer_count]):
            _freeze_module(part)
        # The frozen layers see one number token, so these embeddings are added to their output.
        self.marks = nn.Embedding(1 + number_token_count, self.size, padding_idx=0)
        nn.init.normal_(self.marks.weight[1:], std=0.1)

    def fixed_tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.named_buffers() if tensor.is_floating_point()}

    def compute_frozen_states(self, texts: Sequence[Text]) -> list[Tensor]:
        return self.states_by_text(
            texts, lambda batch: batch.unpack(self._run_frozen_layers(batch))
        )

    def precompute(self, texts: Sequence[Text], store: Store) -> list[Text]:
        ids = [text.ids for text in texts]
        name = name_states(self.fixed_tensors().values(), ids)
        stored = store(name, texts, [*map(len, ids)], self.compute_frozen_states)
        return [
            text._replace(frozen_states=states) for text, states in zip(texts, stored, strict=True)
        ]

    def encode(self, batch: Padded) -> Encoding:
        hidden_states = (
            self._run_frozen_layers(batch) if batch.frozen_states is None else batch.frozen_states
        )
        hidden_states = hidden_states + self.marks(
            (batch.pack(batch.ids) - self.first_number_id + 1).clamp(min=0)
        )
        if batch.added is not None:
            hidden_states = hidden_states + batch.added
        hidden_states = _run_layers(
            self.model.encoder.layer[self.frozen_layer_count :], hidden_states, batch, self.window
        )
        states = batch.unpack(hidden_states)
        root = self.model.pooler(states) if self.metadata["pooler"] else states[:, 0]
        return Encoding(states.float(), batch.mask, self.dropout(root.float()))

    def _run_frozen_layers(self, batch: Padded) -> Tensor:
        parts = [self.model.embeddings(input_ids=ids) for ids in batch.ids.split(self.window, 1)]
        hidden_states = batch.pack(torch.cat(parts, 1))
        return _run_layers(
            self.model.encoder.layer[: self.frozen_layer_count], hidden_states, batch, self.window
        )


def _freeze_module(part: nn.Module) -> None:
    """Turn weights into buffers, which optimizers and checkpoints skip, and disable dropout."""
    for module in part.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            delattr(module, name)
            module.register_buffer(name, weight.detach(), persistent=False)
        if isinstance(module, nn.Dropout):
            module.p = 0.0


def _run_layers(layers: Iterable[Any], hidden_states: Tensor, batch: Padded, window: int) -> Tensor:
    """Apply `layers` to packed `hidden_states`, with attention restricted to each `window`."""
    windows = torch.arange(batch.ids.shape[1], device=hidden_states.device) // window
    is_masked = ~batch.mask[:, None, None, :] | (windows != windows.unsqueeze(1))
    if torch.is_autocast_enabled(
        hidden_states.device.type
    ):  # else each linear layer would cast it again
        hidden_states = hidden_states.to(torch.get_autocast_dtype(hidden_states.device.type))
    bias = (is_masked * IMPOSSIBLE).to(hidden_states.dtype)
    for layer in layers:
        attention = layer.attention.self
        queries, keys, values = (
            batch.unpack(linear(hidden_states))
            .unflatten(2, (attention.num_attention_heads, -1))
            .transpose(1, 2)
            for linear in (attention.query, attention.key, attention.value)
        )
        scores = torch.add(bias, queries @ keys.mT, alpha=attention.attention_head_size**-0.5)
        attended = (attention.dropout(scores.softmax(-1)) @ values).transpose(1, 2).flatten(2)
        hidden_states = layer.attention.output(batch.pack(attended), hidden_states)
        hidden_states = layer.output(layer.intermediate(hidden_states), hidden_states)
    return hidden_states
