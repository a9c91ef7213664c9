"""The transformer layer that the encoder and the decoder share."""

from torch import Tensor, nn
from torch.nn import functional

from gtr_plus.modeling.sparse import group_sum, null_softmax


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class AttentionLayer(nn.Module):
    """A transformer layer whose queries may also attend to nothing, so that no keys are fine."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(channels, channels)
        self.key_value = nn.Linear(channels, 2 * channels)
        self.output = nn.Linear(channels, channels)
        self.attention_norm = nn.LayerNorm(channels)
        self.feed_forward = mlp(channels, 2 * channels, channels)
        self.output_norm = nn.LayerNorm(channels)

    def forward(
        self, queries: Tensor, keys: Tensor, group: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """`queries` is (G, m, C) and `keys` is (P, C).

        With `group` (P,), each key is seen by that group alone, and `bias` (P,) is added to its
        logits. Without, every query sees every key.
        """
        groups, _, channels = queries.shape
        width = channels // self.heads
        query = self.query(queries).unflatten(2, (self.heads, width))
        key_value = self.key_value(keys).unflatten(1, (2, self.heads, width))
        if group is None:
            attended = _attend_to_all(query, key_value)
        else:
            key, value = key_value.chunk(2, 1)
            logits = (query.index_select(0, group) * key).sum(3, keepdim=True) * width**-0.5
            logits = logits if bias is None else logits + bias[:, None, None, None]
            attended = group_sum(null_softmax(logits, group, groups) * value, group, groups)
        queries = self.attention_norm(queries + self.output(attended.flatten(2)))
        return self.output_norm(queries + self.feed_forward(queries))


def _attend_to_all(query: Tensor, key_value: Tensor) -> Tensor:
    with_null = functional.pad(key_value, (0, 0, 0, 0, 0, 0, 0, 1))
    key, value = with_null.permute(1, 2, 0, 3).chunk(2)
    flat = query.flatten(0, 1).transpose(0, 1).unsqueeze(0)
    attended = functional.scaled_dot_product_attention(flat, key, value)
    return attended[0].transpose(0, 1).reshape(query.shape)
