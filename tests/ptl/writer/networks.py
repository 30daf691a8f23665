"""Small networks of the kinds that apps ship."""

import torch
from torch import nn


class Sensor(nn.Module):
    """Activity recognition from (batch, channel, time) readings."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv1d(3, 8, 5, padding=2),
            nn.BatchNorm1d(8),
            nn.ReLU(),
            nn.MaxPool1d(2),
            nn.Conv1d(8, 12, 3),
            nn.ReLU(),
            nn.Dropout(0.2),
        )
        self.lstm = nn.LSTM(12, 10, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(20, 6)

    def forward(self, readings):
        steps, _ = self.lstm(self.features(readings).permute(0, 2, 1))
        return torch.log_softmax(self.head(steps[:, -1]), dim=1)


def _padded(inputs, outputs, size, stride=1):
    return [
        nn.ReflectionPad2d(size // 2),
        nn.Conv2d(inputs, outputs, size, stride),
        nn.InstanceNorm2d(outputs, affine=True),
    ]


class Style(nn.Module):
    """Style transfer: down, a residual block, and up in both of the usual ways."""

    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            *_padded(3, 4, 5),
            nn.ReLU(),
            *_padded(4, 6, 3, 2),
            nn.ReLU(inplace=True),
            *_padded(6, 8, 3, 2),
            nn.ReLU(),
        )
        self.residual = nn.Sequential(*_padded(8, 8, 3), nn.ReLU(), *_padded(8, 8, 3))
        self.up = nn.Sequential(
            nn.ConvTranspose2d(8, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
            nn.ReLU(),
            nn.Upsample(scale_factor=2.0),
            *_padded(6, 4, 3),
            nn.ReLU(),
            nn.Conv2d(4, 3, 3, padding=1),
        )

    def forward(self, image):
        small = self.down(image)
        return torch.tanh(self.up(small + self.residual(small)))


class _Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads)
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mix = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x, padding):
        x = self.first(x + self.attention(x, x, x, key_padding_mask=padding)[0])
        return self.second(x + self.mix(x))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16), nn.Embedding(32, 16)
        self.blocks = nn.ModuleList([_Block(16, 2), _Block(16, 2)])
        self.head = nn.Linear(16, 4)

    def forward(self, tokens):
        x = (self.words(tokens) + self.places(torch.arange(tokens.size(1)))).transpose(0, 1)
        for block in self.blocks:
            x = block(x, tokens == 0)
        return self.head(x.mean(0))


class Classifier(nn.Module):
    """Every kind of context, with each clamp that the optimiser folds in."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU6(inplace=True),
            nn.Conv2d(8, 8, (3, 2), padding=(2, 1), dilation=2, groups=8),
            nn.Hardtanh(-0.5, 0.75),
            nn.ConvTranspose2d(8, 6, 2, stride=2, bias=False),
            nn.Conv2d(6, 12, 1, groups=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
        )
        self.head = nn.Sequential(nn.Linear(48, 16), nn.ReLU(), nn.Linear(16, 5, bias=False))

    def forward(self, image):
        return self.head(self.features(image))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(5, 7, num_layers=2, bidirectional=True)
        self.gru = nn.GRU(14, 6, batch_first=True)
        self.head = nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 3))

    def forward(self, steps):
        steps, (_, cell) = self.lstm(steps)
        steps, _ = self.gru(steps.transpose(0, 1))
        return self.head(steps), cell
