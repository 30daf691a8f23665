import math

import torch
from torch.nn import functional as F

from tests.operators.table import FLOATS, case, for_dtypes, values

aten = torch.ops.aten


@for_dtypes(
    (*FLOATS, torch.int32),
    lambda dtype: [values(*shape, dtype=dtype) for shape in ((2, 7, 5), (17, 5), (17,))],
)
def products(x, weight, bias):
    square = x @ x.mT
    return [
        *(F.linear(x, weight, bias), F.linear(x[0, 0], weight), x[0].mm(weight.T), x.bmm(x.mT)),
        *(square, x[:, None] @ x.mT, bias @ weight, x @ weight[0], bias @ bias, weight.mv(x[0, 0])),
        *(torch.addmm(bias, x[0], weight.T, beta=2, alpha=-1), square.baddbmm(x, x.mT, beta=0)),
        *(x[:, :0] @ weight.T, x[..., :0] @ weight.T[:0], torch.einsum("bik,jk->jbi", x, weight)),
    ]


@case(values(4, 3), values(2, 3, 3), resized=(values(9, 3), values(2, 3, 3)))
def distances(x, weight):
    return [
        *(
            torch.cdist(x, weight[0], p, "donot_use_mm_for_euclid_dist")
            for p in (0, 1, 2, math.inf)
        ),
        *(F.pdist(x, 3), F.bilinear(x, x, weight), weight[0].addbmm(weight, weight, alpha=2)),
        torch.addmm(torch.full_like(x, math.nan), x, weight[0], beta=0),
    ]


@for_dtypes(FLOATS, lambda dtype: [values(2, 6, 3, 17, dtype=dtype) + 2, values(4, 6, dtype=dtype)])
def normalisations(x, parameters):
    weight, bias, mean, deviation = parameters
    return [
        *(F.layer_norm(x, (17,), x[0, 0, 0], x[0, 0, 1]), F.layer_norm(x, (3, 17), eps=0.1)),
        *(F.rms_norm(x, (17,), x[0, 0, 0], 1e-3), F.rms_norm(x * 1e-3, (3, 17))),
        *(F.group_norm(x, 3, weight, bias), F.group_norm(x[..., 0], 1), F.instance_norm(x)),
        F.batch_norm(x, mean, deviation.abs(), weight, bias),
        F.batch_norm(x[..., 0, 0], mean, deviation.abs(), eps=0.1),
        F.batch_norm(x, None, None, weight, training=True),
        *(F.dropout(x, 0.5, training=False), x.softmax(1), x.log_softmax(-1)),
    ]


def _attention_inputs(dtype, queries=5, keys=19):
    mask = values(queries, keys, dtype=torch.bool)
    mask[1] = False
    shapes = (2, 4, queries, 8), (2, 4, keys, 8), (2, 4, keys, 3)
    return *(values(*shape, dtype=dtype) for shape in shapes), mask


@for_dtypes(FLOATS[1:], _attention_inputs)
@case(*_attention_inputs(torch.float32), resized=_attention_inputs(torch.float32, 33, 7))
def attention(query, key, value, mask):
    attend = F.scaled_dot_product_attention
    bias = (query @ key.mT)[:, :1].masked_fill(~mask, -math.inf)
    return [
        *(attend(query, key, value), attend(query, key, value, is_causal=True, scale=0.2)),
        *(attend(query, key, value, mask), attend(query, key, value, bias)),
        attend(query, key[:, :2], value[:, :2], enable_gqa=True),
        *(attend(query[0], key[0], value[0], mask[0, None]), attend(query, key[:1], value[:1])),
    ]


@case(values(2, 5, 8), values(24, 8) / 3, values(24), torch.arange(10).view(2, 5) % 4 == 3)
def fused_layers(x, weight, bias, padding):
    square, row = weight[:8], bias[:8]
    projections = 8, 2, weight, bias, square, row
    feed_forward = row, row, row, row, weight, bias, weight.T, row
    heads = x.view(2, 5, 2, 4)
    return [
        torch._native_multi_head_attention(x, x, x, *projections, padding, True, True, 1),
        torch._transformer_encoder_layer_fwd(x, *projections, True, True, 1e-5, *feed_forward),
        torch._transformer_encoder_layer_fwd(x, *projections, False, False, 1e-5, *feed_forward),
        aten._scaled_dot_product_flash_attention_for_cpu(heads, heads, heads, is_causal=True)[0],
        torch.native_layer_norm(x, [8], row, row, 1e-5),
        torch.native_group_norm(x, None, bias[:5], 2, 5, 8, 1, 1e-5),
    ]


def _runs(rows, *ends):
    return values(rows, 8), values(4, 24, 8), torch.tensor(ends, dtype=torch.int32)


@case(*_runs(19, 2, 2, 18, 19), resized=_runs(3, 0, 1, 3, 3))
def experts(x, weight, ends):
    """Torch traces this only in bfloat16, which holds small integers exactly."""
    x, weight = x.round().bfloat16(), weight.round().bfloat16()
    return torch._grouped_mm(x, weight.mT, ends).float()
