"""Modules to script or trace: each keeps its state, or misbehaves, in a way of its own."""

import torch
from torch import Tensor, nn

from support.live_policies import mlp

SIZE = 15  # the terms 3, 3, 3, 2, 2, 2


class Stateless(nn.Module):
    def __init__(self):
        super().__init__()
        self.estimator, self.actor, self.dropout = mlp(SIZE - 5, 4), mlp(9, 8, 2), nn.Dropout(0.5)

    def forward(self, x):
        assert x.dim() == 2
        with torch.no_grad():
            latent = nn.functional.normalize(self.estimator(x[:, 5:]).view(x.size(0), -1), dim=-1)
        return self.actor(self.dropout(torch.cat([x[:, :5], latent], 1)))


class Unbatched(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, SIZE))

    def forward(self, x):
        return {"actions": torch.mv(self.weight, x)}


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.actor = nn.LSTM(SIZE, 6, 2), mlp(6, 8, 2)
        self.register_buffer("first", torch.zeros(2, 1, 6))
        self.register_buffer("second", torch.zeros(2, 1, 6))

    def forward(self, x):
        out, (h, c) = self.memory(x.unsqueeze(0), (self.second, self.first))
        self.first[:] = c
        self.second.copy_(h)
        return self.actor(out.squeeze(0))


class LearntStart(Lstm):
    def __init__(self):
        super().__init__()
        self.start = nn.Parameter(torch.randn(2, 1, 6))

    @torch.jit.export
    def reset_memory(self):
        self.first.zero_()
        self.second[:] = self.start


class LazyGru(nn.Module):
    hidden: Tensor | None

    def __init__(self):
        super().__init__()
        self.memory, self.hidden = nn.GRU(SIZE, 2, batch_first=True), None

    def forward(self, x):
        out, hidden = self.memory(x.unsqueeze(1), self.hidden)
        self.hidden = hidden
        return out[:, 0], hidden


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(SIZE, 4), nn.GRUCell(4, 2)
        self.pair, self.hidden = (torch.zeros(1, 4), torch.zeros(1, 4)), torch.zeros(1, 2)

    def forward(self, x):
        self.pair = self.lstm(x, self.pair)
        self.hidden = self.gru(self.pair[0], self.hidden)
        return self.hidden


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.actor = mlp(4 * SIZE, 8), mlp(8 + SIZE, 8, 2)
        self.past = torch.zeros(1, 4, SIZE)

    def act(self, x):
        latent = self.encoder(self.past.flatten(1))
        return self.actor(torch.cat([latent, x], 1)), (None, latent)

    def forward(self, x):
        self.past = torch.cat([self.past[:, 1:], x.unsqueeze(1)], 1)
        return self.act(x)


class HistoryInPlace(History):
    def forward(self, x):
        self.past[:, :-1] = self.past[:, 1:].clone()
        self.past[:, -1] = x
        return self.act(x)


class NewestFirst(History):
    def forward(self, x):
        self.past = torch.cat([x.unsqueeze(1), self.past[:, :-1]], 1)
        return self.act(x)


class ReadsBeforeItShifts(History):
    def forward(self, x):
        result = self.act(x)
        self.past = torch.cat([self.past[:, 1:], x.unsqueeze(1)], 1)
        return result


class ClipsItsHistory(History):
    def forward(self, x):
        self.past = torch.cat([self.past[:, 1:], x.clamp(-100, 100).unsqueeze(1)], 1)
        return self.act(x)


class Smoothed(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.level, self.ticks = mlp(SIZE, 2), torch.zeros(2), torch.tensor(0)

    def forward(self, x):
        self.ticks += 1
        self.level.mul_(0.5).add_(self.actor(x)[0])
        return self.level[None] * torch.sin(self.ticks * 0.3)


class Flagged(Smoothed):
    def __init__(self):
        super().__init__()
        self.started = False

    def forward(self, x):
        gain = 1.0 if self.started else 0.0
        self.started = True
        return self.actor(x) * gain


class Branching(Smoothed):
    def forward(self, x):
        return self.actor(x) if x[0, 0] < 50 else self.actor(-x)


class Sampling(Smoothed):
    def forward(self, x):
        return self.actor(x) + torch.randn(2)


class Growing(Smoothed):
    def forward(self, x):
        self.level = torch.cat([self.level, x[0]])
        return self.actor(x) + self.level.mean()


class Endless(Smoothed):
    def forward(self, x):
        while x.dim() > 0:
            pass
        return x


class TwoInputs(Smoothed):
    def forward(self, x, y):
        return self.actor(x + y)


class Saving(Smoothed):
    def __init__(self, path):
        super().__init__()
        self.path = str(path)

    def forward(self, x):
        torch.save(x, self.path)
        return self.actor(x)


class Batched(nn.Sequential):
    def forward(self, x):
        return self[0](x[0])["actions"]


class NamesCuda(Smoothed):
    def forward(self, x):
        return self.actor(x + torch.zeros(1, device="cuda"))


class RunsOnLoad(nn.Module):
    def forward(self, x):
        return x

    @torch.jit.export
    def __getstate__(self) -> bool:
        return self.training

    @torch.jit.export
    def __setstate__(self, state: bool) -> None:
        self.training = state


class Printing(Smoothed):
    def forward(self, x):
        print("step")
        return self.actor(x)
