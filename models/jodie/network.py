"""JODIE in torch, for training. A test holds it equal to the kernels that serve."""

import numpy as np
import torch
from torch import Tensor, nn

from ...storage.compute.arrays import Floats, aligned
from .cells import CARRY, USER_GAP, Weights

_LEARNED = "cells", "item_gate", "drift", "predictor", "stay"


class Network(nn.Module):
    """Adam moves all parameters by about as much, so each is held as if its input had entries of size 1."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.width, self._given = weights.width, weights
        self._units = _units_of(weights)
        scaled = {name: torch.tensor(getattr(weights, name) / self._units[name]) for name in _LEARNED}
        self.learned = nn.ParameterDict(scaled)

    def _get(self, name: str) -> Tensor:
        parameter: Tensor = self.learned[name]
        return parameter * torch.from_numpy(self._units[name]).to(parameter.device)

    def weights(self) -> Weights:
        learned = {name: aligned(self._get(name).detach().cpu().numpy()) for name in _LEARNED}
        return self._given._replace(**learned)

    def keys(self, statics: Tensor, dynamics: Tensor) -> Tensor:
        return torch.addcmul(statics, torch.from_numpy(self._given.gain[0]).to(statics.device), dynamics)

    def users_before(self, keys: Tensor, contexts: Tensor, stored: Tensor, restarts: Tensor) -> Tensor:
        """A user's vector before each of [steps, runs] events. Where a run `restarts`, it is the `stored` one."""
        recurrent, rest = self._get("cells")[:, : 2 * self.width].tensor_split([self.width])
        from_events = (torch.cat([keys[:-1], contexts[:-1]], 2) @ rest).unbind()
        users = [stored[0]]
        for step, from_event in enumerate(from_events, 1):
            proposal, gate = torch.addmm(from_event, users[-1], recurrent).chunk(2, 1)
            users.append(torch.where(restarts[step, :, None], stored[step], self._gated(users[-1], gate, proposal)))
        return torch.stack(users)

    def items_after(self, users: Tensor, statics: Tensor, items: Tensor, contexts: Tensor) -> Tensor:
        """Items' dynamic vectors after an event each, from the vectors before it. No gradient goes to those."""
        inputs = torch.cat([users, self.keys(statics, items).detach(), contexts], 1)
        return self._gated(items, contexts @ self._get("item_gate"), inputs @ self._get("cells")[:, 2 * self.width :])

    def _gated(self, old: Tensor, gate: Tensor, proposal: Tensor) -> Tensor:
        new = torch.lerp(old * (CARRY * self.width**0.5), proposal.tanh(), (2 * gate).sigmoid())
        return new * (new.square().sum(-1, keepdim=True) + 1e-12).rsqrt()

    def predict(self, users: Tensor, last_keys: Tensor, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """The key of each user's next item, and the log-odds that it is their last item again."""
        inputs = torch.cat([users * (1 + self._get("drift") * contexts[:, USER_GAP, None]), last_keys], 1)
        predictor, stay = self._get("predictor"), self._get("stay")
        # Detached, since where most events are repeats this easy question would crowd out the hard one.
        return torch.addmm(predictor[-1], inputs, predictor[:-1]), inputs.detach() @ stay[:-1] + stay[-1]


def _units_of(weights: Weights) -> dict[str, Floats]:
    """What each parameter is multiplied by. An entry of a unit vector is about 1 / √width, and of a context, 0.1."""
    vector, context = np.sqrt(weights.width), np.full((weights.scaling.shape[1], 1), 3.0)
    cells = np.vstack([np.full((2 * weights.width, 1), vector), context])
    inputs = np.append(np.full(len(weights.predictor) - 1, vector), 1.0)
    units = cells, context, np.array(5.0), inputs[:, None], inputs * 2
    return {name: unit.astype(np.float32) for name, unit in zip(_LEARNED, units, strict=True)}
