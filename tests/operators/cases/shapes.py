import torch
from torch.nn import functional as F

from tests.operators.table import case, for_dtypes, values

DTYPES = (torch.float32, torch.float16, torch.int64, torch.uint8, torch.bool)


@for_dtypes(DTYPES, lambda dtype: [values(3, 4, 9, dtype=dtype)])
def rearrangements(x):
    return [
        *(x.permute(2, 0, 1), x.mT.reshape(6, -1), x[:, 1:, ::2], x[-1, :, -20:20], x[:, 3:1]),
        *(
            x[:, :1].expand(2, 3, 5, 9),
            x.flip(0, -1),
            x.repeat(2, 1, 2, 1),
            x.roll((1, -2), (0, 2)),
        ),
        *(x.diagonal(1, 2, 0), x.diagonal(-2), x.unfold(2, 4, 3), x.as_strided((4, 5), (7, 2), 3)),
        *(torch.cat([x, x[:, :2]], 1), torch.stack([x, x], -1), x.split([2, 7], 2), x.tril(1)),
        *(F.pad(x, (-1, 2, 0, -2), value=1), F.pad(x, (1, 0, 2, 2, 0, 1))),
        x.view(3, 2, 2, 3, 3, 1).transpose(1, 4).reshape(9, 12),
    ]


@case(values(4, 6), values(4, dtype=torch.float64), values(2, 3, dtype=torch.int32))
def writes_into_a_copy(x, column, block):
    written = x.clone()
    written[1:3, ::2] = block
    written[:, -1] = column
    return [
        *(written, x.select_scatter(x[0], 0, -2), x.slice_scatter(x[:, :2], 1, 1, 6, 3)),
        *(x.diagonal_scatter(x[0, :4], 1), x.diagonal_scatter(x[0, :3], 1, 1, 0)),
        x.as_strided_scatter(x[:2, :2], (2, 2), (5, 2), 1),
        torch.cat([x, column[:, None], x[:, :0], x.new_zeros(0)], 1),
    ]


@case(values(2, 4, 5, 6), resized=(values(3, 4, 8, 9),))
def padding(x):
    modes = ("reflect", "replicate", "circular", "constant")
    return [
        *(F.pad(x, (2, 1, 0, 3), mode) for mode in modes),
        *(F.pad(x[0], (2, -1), mode) for mode in modes[:2]),
        *(F.pad(x, (1, 1, 2, 0, 1, 2), mode) for mode in modes[:2]),
        *(F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2)),
    ]


@case(values(5, 3), resized=(values(8, 3),))
def factories(x):
    n = x.shape[0]
    return [
        *(torch.arange(n), torch.arange(n, -3, -2, dtype=torch.int32), torch.arange(0.5, n, 0.75)),
        *(torch.full((n, 2), 1.5), torch.full((n,), 7), torch.full((n,), True), x.new_ones(n, 0)),
        *(torch.scalar_tensor(n), torch.eye(n), torch.linspace(-1, 2, 7), x.half().new_zeros(n)),
        *(torch.rand(n) < 1, torch.randn(n).isfinite(), x * x[0, 0].item()),
    ]
