from dataclasses import replace

import pytest
import torch
from torch import nn

import geosurf as gs
from geosurf.heads.base import Prototypes
from geosurf.models.checks import ContractError


class SoundHead(gs.Head):
    tasks = ("binary", "multiclass", "regression")

    def __init__(self, layout, num_outputs):
        super().__init__(layout, num_outputs)
        self.linear = nn.Linear(layout.width, num_outputs)

    def forward(self, tokens):
        return self.linear(tokens.local).mean(dim=1)


class SoundBackbone(gs.Backbone):
    def __init__(self, surface, in_channels):
        super().__init__()
        patches = surface.patches(0)
        self.layout = gs.TokenLayout(surface, patches, 4, field=patches)
        self.linear = nn.Linear(patches.shape[1] * in_channels, 4)

    def encode(self, x):
        return self.linear(x[:, self.layout.vertices].flatten(2))

    def forward(self, x):
        return gs.Tokens(self.encode(x))


def head_that(change):
    return {"forward": lambda self, tokens: change(self, SoundHead.forward(self, tokens))}


def backbone_that(change):
    return {"forward": lambda self, x: gs.Tokens(change(self.encode(x)))}


def with_layout(**changes):
    def build(self, surface, in_channels):
        SoundBackbone.__init__(self, surface, in_channels)
        self.layout = replace(self.layout, **changes)

    return {"__init__": build}


BROKEN_HEADS = {
    "shape": head_that(lambda _, y: y.squeeze()),
    "NaN": head_that(lambda _, y: y.log()),
    "other scans in its batch": head_that(lambda _, y: y - y.mean(dim=0) / 2),
    "two calls": head_that(lambda _, y: nn.functional.dropout(y)),
    "No gradient flows": head_that(lambda _, y: y.detach()),
    "reaches the input": {"forward": lambda self, tokens: self.linear(tokens.local.detach()).mean(dim=1)},
    "in place": {"forward": lambda self, tokens: self.linear(tokens.local.relu_()).mean(dim=1)},
    "sum to 1": {"output": "probabilities", **head_that(lambda _, y: y.sigmoid())},
    "tasks must be": {"tasks": "binary"},
    "saving and loading": {
        "offset": 0,
        "calibrate": lambda self, _: setattr(self, "offset", 1),
        **head_that(lambda self, y: y + self.offset),
    },
    "can't load": {"calibrate": lambda self, _: self.register_buffer("late", torch.ones(1))},
    "don't add up": {"evidence": lambda self, tokens, _: gs.Evidence(tokens.local[..., 0], self(tokens)[:, 0])},
    "Prototypes.row": {"prototypes": lambda _: Prototypes(*torch.tensor([[-1], [0], [0], [1]]))},
    "JSON": {"__init__": lambda self, layout, num_outputs, activation=torch.relu: None},
}

BROKEN_BACKBONES = {
    "must return Tokens": {"forward": SoundBackbone.encode},
    "set self.layout": {"__init__": lambda self, surface, in_channels: nn.Module.__init__(self)},
    "Tokens.local": with_layout(width=5),
    "Tokens.whole": with_layout(n_whole=1),
    "vertices below 1,284": with_layout(vertices=gs.Cortex(4).patches(0)),
    "outside its layout.field": backbone_that(lambda y: y - y.mean(dim=1, keepdim=True)),
    "other scans in its batch": backbone_that(lambda y: y / y.std()),
    "saving and loading": {
        "gain": 1,
        "before_training": lambda self, _: setattr(self, "gain", 2),
        "forward": lambda self, x: gs.Tokens(self.gain * self.encode(x)),
    },
}


def test_sound_parts_pass_and_the_generator_is_left_alone():
    state = torch.get_rng_state()
    gs.check_head(SoundHead)
    gs.check_backbone(SoundBackbone)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("message", BROKEN_HEADS)
def test_a_broken_head_is_caught(message):
    with pytest.raises(ContractError, match=message):
        gs.check_head(type("Broken", (SoundHead,), BROKEN_HEADS[message]))


@pytest.mark.parametrize("message", BROKEN_BACKBONES)
def test_a_broken_backbone_is_caught(message):
    with pytest.raises(ContractError, match=message):
        gs.check_backbone(type("Broken", (SoundBackbone,), BROKEN_BACKBONES[message]))


def test_a_head_may_need_a_class_token_but_not_refuse_everything():
    gs.check_head("linear", pool="whole")
    with pytest.raises(ContractError, match="refuses it"):
        gs.check_head("linear", pool="nothing")


@pytest.mark.parametrize("name", gs.list_heads())
def test_every_head_of_ours_passes(name):
    gs.check_head(name)


@pytest.mark.parametrize("name", gs.list_backbones())
def test_every_backbone_of_ours_passes(name):
    gs.check_backbone(name)
