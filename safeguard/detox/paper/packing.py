"""Lay a decoder's weights out once for the CPU's bfloat16 kernels.

Otherwise oneDNN does so in every product, which costs more than the product itself for the few
rows of a decoding step.
"""

import torch
from torch import Tensor, nn

_USUAL_ROWS = 16


class _PackedLinear(nn.Module):
    def __init__(self, dense: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(dense.weight.detach(), _USUAL_ROWS)
        self.bias = dense.bias

    def forward(self, inputs: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self.weight, self.bias, "none", [], ""
        )
        return product


def pack(model: nn.Module) -> None:
    """Replace the model's linear layers in place, if they are bfloat16 on a CPU. Inference only."""
    for name, child in model.named_children():
        if not isinstance(child, nn.Linear):
            pack(child)
        elif child.weight.is_cpu and child.weight.dtype == torch.bfloat16:
            setattr(model, name, _PackedLinear(child))
