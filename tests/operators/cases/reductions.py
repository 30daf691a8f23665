import math

import torch

from tests.operators.table import FLOATS, awkward, case, for_dtypes, indices, values

SOME_INTEGERS = (torch.int32, torch.uint8, torch.bool)


@for_dtypes((*FLOATS, *SOME_INTEGERS), lambda dtype: [values(3, 5, 17, dtype=dtype)])
def reductions(x):
    return [
        *(x.sum(), x.sum(-1), x.sum((0, 2), keepdim=True), x.sum(1, dtype=torch.float64)),
        *(x.prod(0), x[0, :2, :2].prod(), x.cumsum(-1), x.cumprod(0), x.any(), x.all(1)),
        *(x.any(0, keepdim=True), x.any((0, 1)), x.amax((1, 2)), x.amin(0), x.max(), x.min()),
        *(x.max(1), x.min(-1, keepdim=True), x.count_nonzero(2)),
    ]


@for_dtypes(FLOATS, lambda dtype: [values(3, 5, 17, dtype=dtype) + 3])
def statistics(x):
    return [
        *(x.mean(), x.mean((0, -1)), x.mean(1, True, dtype=torch.float64), x.var(), x.std(1)),
        *(x.var((0, 1), correction=0, keepdim=True), torch.var_mean(x, 2, correction=2.5)),
        *(x.argmax(), x.argmin(1), x.argmax(-1, keepdim=True), x.logsumexp(1), x.norm(dim=2)),
        *(x.norm(1), x.norm(math.inf, 0), x.logcumsumexp(2)),
    ]


@case(torch.stack([awkward(), awkward().flip(0), values(37), torch.full((37,), -math.inf)]))
def reductions_of_nan_and_infinity(x):
    return [
        *(x.sum(1), x.amax(1), x.amin(0), x.max(1), x.min(0), x.argmax(1), x.argmin(1), x.var(1)),
        *(x.cumsum(1), x.cummax(1), x.cummin(0), x.nansum(0), x.softmax(1), x.log_softmax(0)),
        *(x.median(1).values, x.nanmedian(1).values, x.nanmedian(), x.logsumexp(1)),
    ]


@case(values(), values(0, 3))
def reductions_of_scalars_and_empties(scalar, empty):
    return [
        *(scalar.sum(0), scalar.mean(), scalar.max(-1), scalar.argmin(), scalar.cumsum(0)),
        *(scalar.sort(), scalar.topk(1), scalar.softmax(0), scalar.median(0), scalar.cummax(0)),
        *(empty.sum(0), empty.prod(0), empty.mean(), empty.any(0), empty.all(), empty.amax(1)),
        *(empty.cumsum(0), empty.cumsum(1), empty.sort(0), empty.sort(1)),
        *(empty.softmax(0), empty.softmax(1), empty.nonzero()),
    ]


@case(values(20_011, 3) + 100)
def long_sums_do_not_drift(x):
    return [x.sum(0), x.mean(), x.var(0), x.cumsum(0)[-1]]


@case(*(values(2, width) - 300 for width in (1, 3, 5, 9, 15, 16, 17, 33)))
def softmax_round_vector_widths(*rows):
    return [(x.softmax(-1), x.log_softmax(-1), x.softmax(0), x.amax(-1)) for x in rows]


@case(awkward(), values(4, 37, dtype=torch.int8), values(5, 9, dtype=torch.float64))
def sorting(edges, ties, x):
    return [
        *(edges.sort(stable=True), edges.sort(stable=True, descending=True), edges.topk(4).values),
        *(ties.sort(stable=True, dim=0), ties.sort(stable=True, descending=True), x.sort(0)),
        *(x.argsort(descending=True), x.topk(3), x.topk(5, 0, largest=False), x.topk(0)),
        *(ties.mode().values, ties.median(), ties.cummax(1), x.kthvalue(2, 0, True), x.median(1)),
    ]


@case(values(3, 6), values(4), resized=(values(5, 19), values(9)))
def order_statistics_of_any_size(x, edges):
    edges = edges.sort().values
    return [
        *(x.median(1), x.kthvalue(2), x.mode(0).values, x.cummin(1), x.topk(2), x.var(1)),
        *(torch.bucketize(x, edges), x.mean(0), x.histc(5), x.histc(4, -1, 1)),
    ]


@case(indices(9, 3, 8).sort().values, indices(11, 3, 5), awkward())
def searching(rows, keys, edges):
    return [
        *(torch.searchsorted(rows, keys), torch.searchsorted(rows, keys, side="right")),
        torch.searchsorted(keys, rows, sorter=keys.argsort(), out_int32=True),
        *(torch.bucketize(edges, rows[0], right=True), torch.searchsorted(rows[0], 4)),
        torch.isin(keys, rows[0]),
    ]


@case(indices(5, 4, 6), resized=(indices(9, 7, 3),))
def distinct_values(x):
    return [
        x.unique(return_inverse=True, return_counts=True),
        (x[:, 1:] % 2).sum(1, True).expand(-1, 2).unique(True, True, True, dim=0),
        x.unique_consecutive(return_inverse=True, return_counts=True),
    ]
