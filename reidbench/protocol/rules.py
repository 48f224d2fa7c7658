"""The field's evaluation rules: what each hides from a query, and that one model serves only one fold."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from reidbench.errors import UserError

if TYPE_CHECKING:
    from reidbench.data.dataset import Layout

Level = Literal["image", "identity"]


@dataclass(frozen=True)
class Rule:
    name: str
    level: Level = "image"  # at identity level, CMC counts each identity once, at its nearest image
    excludes_same_camera: bool = False  # hides images with both the query's identity and its camera
    same_room: tuple[str, str] | None = None  # hides the second camera from queries of the first
    junk: str | None = None  # a gallery identity that is left out altogether
    cameras: frozenset[str] | None = None  # the camera names that the rule was written for
    query_cameras: frozenset[str] = frozenset()  # those of `cameras` that the published queries come from
    layout_class: str | None = None  # `module:Class` of the data set that the rule was written for

    @property
    def layout(self) -> type[Layout] | None:
        """The layout that knows the split files, published sizes and feature files of the rule's data set."""
        return resolve_name(self.layout_class) if self.layout_class else None

    @property
    def needs_cameras(self) -> bool:
        return self.excludes_same_camera or self.same_room is not None


RULES = {
    rule.name: rule
    for rule in (
        Rule("plain"),
        Rule("market", excludes_same_camera=True, junk="-1"),
        Rule(
            "sysu",
            "identity",
            same_room=("3", "2"),
            cameras=frozenset("123456"),
            query_cameras=frozenset("36"),
            layout_class="reidbench.data.layouts.sysu:Sysu",
        ),
        Rule("llcm", "identity", excludes_same_camera=True),
    )
}


def rule_layouts(first: Rule | None = None) -> list[type[Layout]]:
    """Return the layouts that the rules name, starting with that of the rule `first`."""
    rules = sorted(RULES.values(), key=lambda rule: rule != first)
    return [rule.layout for rule in rules if rule.layout]


def shares_a_model(models: Sequence[Hashable]) -> bool:
    """`models` holds a digest, or any other identifier, of the trained model that serves each fold."""
    return len(set(models)) < len(models)


def refuse_shared_model(models: Sequence[Hashable], protocol_name: str, unseen: bool) -> None:
    """`unseen` is the user's statement that the model never saw this data set."""
    if shares_a_model(models) and not unseen:
        raise UserError(
            f"One trained model cannot be scored on several folds of {protocol_name}, because the people who "
            "train one fold are tested in the others. Choose one of these:\n"
            "  - Give each fold its own model: put {fold} in the file's name, as in 'trial_{fold}.pt'. "
            "`evaluate` takes a function from the fold's number to its model.\n"
            "  - Score only the fold that the model was trained on, with --fold N (fold=N in Python).\n"
            "  - If the model never saw this data set, say so with --unseen (unseen=True in Python)."
        )
