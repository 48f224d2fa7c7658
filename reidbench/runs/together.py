"""Train one model in the several processes that torchrun starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from reidbench._util.hashing import digest
from reidbench._util.processes import Processes
from reidbench._util.progress import status
from reidbench.errors import UserError
from reidbench.methods.model import Context, Model
from reidbench.methods.network import NetworkMethod
from reidbench.methods.parts import learners
from reidbench.runs.fitter import Fitter
from reidbench.runs.training_set import TrainingSet


def among_processes(context: Context) -> Context:
    """Give the context its place among torchrun's processes, and its own GPU if there are any."""
    processes, device = Processes.launched(), context.requested_device
    if processes.size > 1 and device in ("auto", "cuda"):
        import torch

        if device == "cuda" or torch.cuda.is_available():
            device = f"cuda:{processes.local_rank}"
    return replace(context, processes=processes, requested_device=device)


@contextmanager
def together(fitter: Fitter[Model], sets: list[TrainingSet]) -> Iterator[None]:
    """Connect the processes, if there are several, and check that they can train this model together."""
    context, spec = fitter.context, fitter.spec
    if context.processes.size == 1:
        yield
        return
    if not any(isinstance(member, NetworkMethod) for member in learners(spec.unfitted)):
        raise UserError(f"{spec.name} trains in one process only, as it is no NetworkMethod. Drop torchrun.")
    with context.processes.joined(context.device):
        data = [training.fingerprint for training in sets]
        work = digest(spec.name, spec.info.parameters, data, context.seed, context.precision)
        if len(set(context.processes.from_all(work))) > 1:
            raise UserError(
                "The processes that torchrun started train one model together, and these differ in their "
                "method, settings, seed, precision or data."
            )
        status(f"Training in {context.processes.size} processes, which divide each batch among them.")
        yield
