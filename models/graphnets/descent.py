"""What the torch models share: devices, seeds, gradient descent and saved weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ...storage.artifacts.registry import Tensors
from ...storage.errors import FormatError, InputError
from ..progress import Progress, silent


def find_device(name: str) -> torch.device:
    """The torch device called `name`, once it has held a number."""
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"device {name!r} is not available here; use cpu, or cuda with a GPU build of torch"
        ) from error
    return torch.device(name)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and give the caller's CPU generator back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def descend(
    optimizers: Sequence[Optimizer],
    loss: Callable[[], Tensor],
    steps: int,
    progress: Progress = silent,
    stage: str = "training",
) -> None:
    """Minimise `loss`, which draws its own batch. Learning rates fall to zero over the last third of the steps."""
    rates = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    for step in range(steps):
        for group, rate in rates:
            group["lr"] = rate * min(1.0, 3 * (1 - step / steps))
        loss().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        progress(stage, (step + 1) / steps)


def weights_of(network: nn.Module) -> Tensors:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, tensors: Tensors) -> None:
    try:
        network.load_state_dict({name: torch.tensor(tensors[name]) for name in network.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise FormatError(f"the saved weights do not fit a {type(network).__name__}") from error
