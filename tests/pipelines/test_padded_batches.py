"""Sequences of several lengths in one batch: packed for recurrent layers, masked for attention."""

import pytest
import torch
from torch import nn, randn, tensor
from torch.export import Dim
from torch.nn import functional
from torch.nn.utils import prune
from torch.nn.utils.rnn import (
    pack_padded_sequence,
    pack_sequence,
    pad_packed_sequence,
    pad_sequence,
)

import rushlight
from tests.compiler.graphs import Net
from tests.pipelines.sources import check, on_every_backend, on_reference

BATCH, TIME = Dim("batch"), Dim("time")
causal = nn.Transformer.generate_square_subsequent_mask


def padding(steps, *lengths):
    return torch.arange(steps) >= tensor(lengths).unsqueeze(1)


def batch(steps, *lengths):
    """The padding is NaN, which must not be read."""
    x = randn(len(lengths), steps, 3).masked_fill(padding(steps, *lengths)[..., None], torch.nan)
    return x, tensor(lengths)


@on_every_backend
def test_a_bidirectional_lstm_over_unsorted_lengths(backend):
    def encode(net, x, lengths):
        packed, state = net.layer(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        return *pad_packed_sequence(packed, batch_first=True), state

    net = Net(encode, layer=nn.LSTM(3, 4, bidirectional=True))
    calls = batch(5, 2, 5, 3), batch(1, 1), batch(7, 2, 2, 1, 6)
    model = check(net, *calls, backend=backend, shapes=(({0: BATCH, 1: TIME}, {0: BATCH}),))
    for lengths in ([0, 2], [4, 2]):
        with pytest.raises(rushlight.ExecutionError, match="from 1 to the padded length"):
            model(randn(2, 3, 3), lengths)


@on_reference
def test_sorted_lengths_a_given_state_and_work_on_the_packed_rows(backend):
    def encode(net, x, lengths, first):
        packed = pack_padded_sequence(x.transpose(0, 1), lengths.tolist())
        packed, last = net.gated(packed._replace(data=packed.data.tanh()), first)
        packed, _ = net.plain(net.projected(packed)[0])
        padded, _ = pad_packed_sequence(packed, padding_value=-2.0, total_length=x.shape[1])
        return padded + x.transpose(0, 1).nan_to_num(), last, packed.data, packed.batch_sizes

    layers = {"gated": nn.GRU(3, 4, 2), "projected": nn.LSTM(4, 5, proj_size=2, bias=False)}
    net = Net(encode, **layers, plain=nn.RNN(2, 3, nonlinearity="relu"))
    calls = [(*batch(*sizes), randn(2, 3, 4)) for sizes in ((5, 5, 3, 2), (9, 4, 4, 1))]
    model = check(net, *calls, backend=backend, shapes=(({1: TIME}, None, None),))
    with pytest.raises(rushlight.ExecutionError, match="must decrease"):
        model(*batch(5, 2, 3, 1), randn(2, 3, 4))


def test_a_pruned_layer_keeps_no_state_though_sorting_starts_from_unset_memory():
    def encode(net, x, lengths):
        return net.layer(pack_padded_sequence(x, lengths, True, enforce_sorted=False))[1]

    layer = prune.l1_unstructured(nn.GRU(3, 4), "weight_hh_l0", 0.5)
    check(Net(encode, layer=layer), batch(3, 1, 3), batch(3, 2, 1), backend="reference")


@pytest.mark.large
def test_separate_sequences_of_which_either_may_be_longer():
    def encode(net, a, b, first):
        packed = pack_sequence([a, b], enforce_sorted=False)
        return net.layer(packed, first)[1], pad_sequence([a, b], True, 7.0, "left")

    calls = [(randn(a, 3), randn(b, 3), randn(1, 2, 4)) for a, b in ((2, 4), (7, 3))]
    shapes = (({0: Dim.DYNAMIC}, {0: Dim.DYNAMIC}, None),)
    check(Net(encode, layer=nn.GRU(3, 4)), *calls, backend="reference", shapes=shapes)


@on_every_backend
def test_a_transformer_obeys_whatever_its_masks_hold(backend):
    def translate(net, source, target, mask, is_padding):
        return net.layers(source, target, tgt_mask=mask, src_key_padding_mask=is_padding)

    net = Net(translate, layers=nn.Transformer(8, 2, 1, 1, 16, batch_first=True))
    masks = [
        (causal(4), padding(5, 3, 5)),
        (randn(4, 4), padding(5, 0, 2)),
        (causal(4).T.clone(), padding(5, 3, 4).flip(1)),
    ]
    check(net, *((randn(2, 5, 8), randn(2, 4, 8), *pair) for pair in masks), backend=backend)


@pytest.mark.large
def test_a_causal_mask_of_any_length_and_padding_that_is_not_checked():
    def encode(net, x, is_padding):
        return net.layers(x, causal(x.shape[1])), net.layers(x, src_key_padding_mask=is_padding)

    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    net = Net(encode, layers=nn.TransformerEncoder(layer, 1, mask_check=False))
    calls = (randn(2, 5, 8), padding(5, 3, 5)), (randn(2, 7, 8), padding(7, 2, 4).roll(1, 1))
    check(net, *calls, backend="reference", shapes=(({1: TIME}, {1: TIME}),))


@on_reference
def test_other_layers_that_look_at_their_data(backend):
    def score(net, x, spread, labels):
        return (
            functional.one_hot(labels),
            functional.gaussian_nll_loss(x, x.flip(0), spread),
            torch.distributions.Normal(x, spread, validate_args=True).log_prob(x.flip(0)),
            net.words.predict(x),
            *net.words(x, labels),
        )

    net = Net(score, words=nn.AdaptiveLogSoftmaxWithLoss(8, 6, [1, 3], 2.0))
    calls = [(randn(3, 8) * 9, torch.rand(3, 8), tensor(y)) for y in ([0, 2, 5], [1, 1, 0])]
    model = check(net, *calls, backend=backend)
    for spread, words in ((-1.0, "negative variance"), (0.0, "Normal was given an invalid")):
        with pytest.raises(rushlight.ExecutionError, match=words):
            model(randn(3, 8), torch.full((3, 8), spread), [0, 1, 2])


def test_a_packed_example_is_refused_with_the_remedy():
    packed = pack_sequence([randn(2, 3)])
    with pytest.raises(rushlight.CompileError, match="pack them in forward"):
        rushlight.compile(nn.GRU(3, 4).eval(), (packed,), backends="reference")


def test_pytorch_is_left_as_it_was():
    before = nn.LSTM.forward, pad_packed_sequence.__code__, torch.any
    with pytest.raises(rushlight.CompileError):
        rushlight.compile(nn.LSTM(3, 4).eval(), (randn(2, 5),), backends="reference")
    assert (nn.LSTM.forward, pad_packed_sequence.__code__, torch.any) == before
