"""A training loop goes on after `evaluate` exactly as it would have without it."""

import random
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import built
import reidbench
from reidbench import UserError


class Awkward(nn.Module):
    """It draws random numbers, writes to its buffers and keeps a tensor, even in eval mode."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.BatchNorm2d(4))
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("last", torch.zeros(4))
        self.scale = None

    def train(self, mode=True):
        self.body[1].requires_grad_(mode)
        return super().train(mode)

    def forward(self, images):
        self.scale = torch.ones(()) if self.scale is None else self.scale
        features = self.body(images).mean((2, 3)) * self.scale
        self.calls += random.random() + np.random.rand() + torch.rand(())  # noqa: NPY002
        self.last = features[0].detach()
        return features


def evaluate(model, **options):
    return reidbench.evaluate(model, "paired", "people", size=(32, 32), **options)


@pytest.fixture(autouse=True)
def people(tmp_path):
    built.people(tmp_path / "people")


def trained(between_steps):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)  # noqa: NPY002
    model = Awkward().to(memory_format=torch.channels_last)
    model.body[3].eval()
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    between_steps(model)
    for _ in range(2):
        loss = model(torch.randn(2, 3, 8, 8)).square().sum()
        between_steps(model)  # with a backward pass still to come
        loss.backward()
        optimiser.step()
    return model


def failing(model):
    with suppress(UserError):
        evaluate(model, forward=lambda model, images, _: (model(images),))


@pytest.mark.parametrize("call", [evaluate, failing, lambda model: evaluate(model, flip=True, out="results")])
def test_training_is_not_affected(call):
    plain, evaluated = trained(lambda model: None), trained(call)
    torch.testing.assert_close(evaluated.state_dict(), plain.state_dict(), rtol=0, atol=0, check_stride=True)
    assert [part.training for part in evaluated.modules()] == [part.training for part in plain.modules()]
    assert all(parameter.requires_grad for parameter in evaluated.parameters())


def test_it_runs_in_eval_mode_and_float32_even_inside_autocast():
    seen = set()

    def forward(model, images, modality):
        features = model(images)
        seen.add((features.dtype, features.requires_grad, any(part.training for part in model.modules())))
        return features

    with torch.autocast("cpu"):
        result = evaluate(Awkward(), forward=forward)
    assert seen == {(torch.float32, False, False)}
    assert result.record.hardware.precision == "float32"


@pytest.mark.parametrize("name", ["float64", "bfloat16"])
def test_a_model_keeps_its_own_type(name):
    model = Awkward().to(getattr(torch, name))
    before = deepcopy(model.state_dict())
    assert evaluate(model).record.hardware.precision == name
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_lower_precision_can_be_asked_for():
    seen = set()

    def forward(model, images, modality):
        seen.add((features := model(images)).dtype)
        return features

    assert evaluate(Awkward(), forward=forward, precision="bfloat16").record.hardware.precision == "bfloat16"
    assert seen == {torch.bfloat16}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_compiled_and_parallel_forms_score_the_same():
    model = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.Flatten())
    frozen = torch.jit.freeze(torch.jit.script(deepcopy(model).eval()))
    expected = evaluate(model).metrics
    assert [evaluate(form).metrics for form in (nn.DataParallel(model), frozen)] == [expected] * 2
