"""JODIE's kernels in plain torch: what the tests check them against, and the benchmarks time them against."""

import numpy as np
import torch
from torch.nn.functional import normalize, softplus

from nextedge.models.jodie.softmax import LANE


def softmax(predicted, statics, gain, choices):
    def keys(columns):
        static = statics.index_select(0, torch.from_numpy(choices.keys[:, columns].ravel()))
        dynamic = torch.from_numpy(choices.states.take(choices.state_rows[:, columns].ravel(), 0))
        return torch.addcmul(static, gain, dynamic).view(len(choices.keys), -1, 64)

    predicted = predicted.view(-1, LANE, 64)
    barred = torch.from_numpy(np.float32(-1e4) * (choices.keys[:, None, LANE:] == choices.lasts.reshape(-1, LANE, 1)))
    wrong = torch.baddbmm(barred, predicted, keys(slice(LANE, None)).mT).logsumexp(2)
    return softplus(wrong - (predicted * keys(slice(LANE))).sum(2)).ravel() @ torch.from_numpy(choices.worth)


def prediction(given, predictor, users, last_dynamics, statics, drift):
    projected = users * (1 + drift * torch.from_numpy(given.gaps[:, None]))
    static = torch.from_numpy(given.user_statics[given.user_rows] * (given.user_rows >= 0)[:, None])
    last_tuned = statics.index_select(0, torch.from_numpy(given.lasts))
    inputs = torch.cat([projected, last_dynamics, last_tuned, static], 1) * torch.from_numpy(given.dropout)
    return torch.addmm(predictor[-1], inputs, predictor[:-1]), inputs.detach()


def t_batches(cells, statics, stream, steps, wanted):
    """`Recurrence` in plain torch: events with no node in common go through the cells together."""
    events = steps.events
    reads = np.stack([steps.user_rows, steps.item_rows])
    depth = {}
    for event, user, item in zip(events.tolist(), *reads.tolist(), strict=True):
        depth[event + 1] = 1 + max(depth.get(user, -1), depth.get(item, -1))
    depths = np.array(list(depth.values()))
    rows = np.unique(np.concatenate([events + 1, *reads, *wanted]))
    users, items = torch.from_numpy(stream.users[rows]), torch.from_numpy(stream.items[rows])
    at_user, at_item, written = torch.from_numpy(rows.searchsorted(np.vstack([reads, events + 1])))
    driven = torch.cat([statics[steps.statics], torch.from_numpy(stream.contexts[events])], 1) @ cells[128:]
    order = np.argsort(depths, kind="stable")
    sizes = np.bincount(depths).tolist()
    for batch, drive in zip(torch.from_numpy(order).split(sizes), driven[order].split(sizes), strict=True):
        before = torch.cat([users.index_select(0, at_user[batch]), items.index_select(0, at_item[batch])], 1)
        user, item = normalize(torch.addmm(drive, before, cells[:128]).tanh().view(-1, 2, 64), dim=2).unbind(1)
        users.index_copy_(0, written[batch], user)
        items.index_copy_(0, written[batch], item)
    stream.users[rows], stream.items[rows] = users.detach().numpy(), items.detach().numpy()
    return users[rows.searchsorted(wanted[0])], items[rows.searchsorted(wanted[1])]
