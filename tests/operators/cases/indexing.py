import torch
from torch.nn import functional as F

from tests.operators.table import case, for_dtypes, indices, values

DTYPES = (torch.float32, torch.float16, torch.int32)


@for_dtypes(
    (*DTYPES, torch.bool),
    lambda dtype: [values(4, 5, 17, dtype=dtype), indices(4, 3), indices(4, 2, 3, 6)],
)
def gathers(x, row, grid):
    return [
        *(x[row - 4], x[:, row], x[row, :, row], x[:, row[:, None], row.int()], x[..., grid]),
        *(x.index_select(-1, row), x.index_select(1, row[0]), x.index_select(0, row[:0])),
        *(x.gather(1, grid), x.gather(-1, grid), x.take(grid), F.embedding(grid.int(), x[0])),
        *(x[0, 0, 0].gather(0, row[0] * 0), x[0, 0, 0].index_select(0, row[:1] * 0)),
    ]


@for_dtypes(
    DTYPES,
    lambda dtype: [values(5, 7, dtype=dtype), values(4, 7, dtype=dtype), indices(5, 3, 6)],
)
def scatters(x, source, repeated):
    row, distinct = torch.tensor([4, 0, 2, 1]), repeated.argsort(dim=0, stable=True)
    return [
        *(x.scatter(0, distinct, source), x.scatter(1, repeated, 2), x.scatter(0, repeated[:0], 1)),
        *(x.scatter_add(0, repeated, source), x.scatter(0, distinct, 2, reduce="multiply")),
        *(
            x.scatter_reduce(0, repeated, source, how, include_self=include_self)
            for how in ("sum", "prod", "mean", "amax", "amin")
            for include_self in (True, False)
        ),
        *(x.index_put((row - 5,), source), x.index_put((repeated, repeated), x[0, 0], True)),
        *(x.index_copy(0, row, source), x.index_add(0, repeated[0, :4], source, alpha=2)),
        *(x.index_fill(1, row, 3), x.index_reduce(0, row, source, "amax"), x.put(row, x[0, :4])),
    ]


@case(values(3, 5), resized=(values(6, 2),))
@case(values(3, 5), resized=(-values(4, 4).abs(),), variant="none-selected")
def masks(x):
    mask = x > 0
    return [
        *(x[mask], x[mask[:, 0]], x.nonzero(), x.masked_select(mask[0]), x.masked_fill(mask, 2)),
        *(x.masked_scatter(mask, x * 2), mask.nonzero_static(size=7)),
    ]


@case(values(4, 2), indices(4, 4), resized=(values(7, 2), indices(3, 7)))
def counted(x, counts):
    return [x.repeat_interleave(counts, 0), counts.bincount(x[:, 0], minlength=2)]


@case(
    values(9, 5),
    indices(9, 8),
    torch.tensor([0, 3, 3]),
    resized=(values(9, 5), indices(9, 13), torch.tensor([0, 0, 2, 7, 13])),
)
def bags(table, words, offsets):
    return [
        *(F.embedding_bag(words, table, offsets, mode=mode) for mode in ("sum", "mean", "max")),
        F.embedding_bag(words, table, offsets, padding_idx=2),
        F.embedding_bag(words, table, offsets, mode="sum", per_sample_weights=words * 0.5),
    ]


def _add_bounds_row(name, function, refuses_negative=True):
    x = values(5, 3)
    bad = [5, -1 if refuses_negative else -6, 2**40]
    refused = [((x, torch.tensor([1, index])), rf"{index}\b.*\b5\b") for index in bad]

    @case(x, torch.tensor([1, 4]), variant=name, refused=refused)
    def out_of_range(x, index):
        return function(x, index)


_add_bounds_row("embedding", lambda x, i: F.embedding(i, x))
_add_bounds_row("index_select", lambda x, i: x.index_select(0, i))
_add_bounds_row("gather", lambda x, i: x.gather(0, i[:, None]))
_add_bounds_row("scatter", lambda x, i: x.scatter(0, i[:, None], 1))
_add_bounds_row("index_copy", lambda x, i: x.index_copy(0, i, x[:2]))
_add_bounds_row("index", lambda x, i: x[i], refuses_negative=False)
_add_bounds_row("index_put", lambda x, i: x.index_put((i,), x[:2]), refuses_negative=False)


@case(torch.ones(3), refused=[((torch.zeros(3),), "must be positive")])
def assertion(x):
    torch._assert_async(x.sum() > 0, "the sum must be positive")
    return x + 1
