"""Other projects' checkpoints, one for each fold, and which identities a saved model learnt from."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
import torch

import built
import reidbench
from reidbench import UserError
from reidbench.runs.weights import Weights
from toy_methods import Centred, Linear, Thumbnail

REGDB = "regdb-visible-to-infrared"


class Imported(Centred):
    @classmethod
    def from_checkpoint(cls, tensors, settings):
        return {"side": 4, **settings}, {"mean": tensors["neck.mean"]}


def tensors(seed=0):
    return {"neck.mean": torch.rand(32, generator=torch.Generator().manual_seed(seed)) + 1}


@pytest.fixture
def regdb():
    return built.regdb(Path("RegDB"))


def test_a_checkpoint_is_scored_and_its_training_set_is_said_to_be_unknown(run):
    torch.save({"net": tensors()}, "theirs.t")
    record = run(Imported, weights="theirs.t").record
    same = Centred(side=4)
    same.load_state({"mean": tensors()["neck.mean"].numpy()})
    assert record.metrics == run(same).metrics
    assert (record.origin, record.sources[0].file, record.training) == ("checkpoint", "theirs.t", [])
    assert any("training set is unknown" in note for note in record.notes)


def test_each_fold_needs_its_own_checkpoint(regdb):
    for number in range(1, 11):
        torch.save(tensors(number), f"trial_{number}.t")

    def run(weights, **options):
        return reidbench.run(Imported, REGDB, data=regdb, weights=weights, **options)

    with pytest.raises(UserError, match=r"(?s)\{fold\}.*--fold.*--unseen"):
        run("trial_1.t")
    whole = run("trial_{fold}.t")
    alone = [run(f"trial_{number}.t", fold=number) for number in range(1, 11)]
    assert whole.metrics["map"] == pytest.approx(np.mean([one.metrics["map"] for one in alone]))
    assert "--weights 'trial_{fold}.t'" in whole.record.command
    assert "fold 3 alone" in " ".join(alone[2].record.notes)
    assert "never saw" in " ".join(run("trial_1.t", unseen=True).record.notes)
    with pytest.raises(UserError, match="no fold 11"):
        run("trial_1.t", fold=11)


def test_a_users_own_wrapper_of_a_network_is_held_to_the_same_rule(regdb):
    class WithFile(Thumbnail):
        checkpoint: Path

    class WithNetwork(Thumbnail):
        @cached_property
        def _network(self):
            return torch.nn.Identity()

        def embed(self, images):
            return self._network(super().embed(images))

    for number in range(1, 11):
        Path(f"{number}.t").write_text(str(number))
    for method, settings in ((WithFile, {"checkpoint": "1.t"}), (WithNetwork, {})):
        with pytest.raises(UserError, match="--unseen"):
            reidbench.run(method, REGDB, data=regdb, set=settings)
    by_fold = reidbench.run(WithFile, REGDB, data=regdb, set={"checkpoint": "{fold}.t"})
    assert by_fold.metrics == reidbench.run(Thumbnail, REGDB, data=regdb).metrics


def test_train_saves_every_fold_and_run_reads_them_back(regdb):
    reidbench.train(Centred, data=regdb, out="w{fold}.safetensors")
    assert len(list(Path().glob("w*.safetensors"))) == 10
    saved = reidbench.run(Centred, REGDB, data=regdb, weights="w{fold}.safetensors")
    assert saved.metrics == reidbench.run(Centred, REGDB, data=regdb).metrics


def test_sysu_trains_on_train_and_val_unless_the_protocol_says_otherwise():
    data = built.sysu(Path("SYSU-MM01"))
    reidbench.train(Centred, data=data, out="usual")
    Path("few.toml").write_text('format = 1\nextends = "sysu-all-ye"\ntrain_on = "train"')
    reidbench.train(Centred, data=data, out="few", protocol="few.toml")
    usual, few = (Weights.load(name).fit.info for name in ("usual", "few"))
    direct = reidbench.run(Centred, "sysu-all-ye", data=data).record
    assert few.identities < usual.identities == direct.training[0].identities
    assert reidbench.run(Centred, "sysu-all-ye", data=data, train_data=data).metrics == direct.metrics
    assert reidbench.run(Centred, "sysu-all-ye", data=data, weights="usual").record.notes == direct.notes
    marked = reidbench.run(Centred, "sysu-all-ye", data=data, weights="few").record
    assert f"Trained on {few.identities} identities, where this protocol trains on" in " ".join(marked.notes)


def test_a_record_has_its_networks_parameters_and_flops(run):
    cost = run(Linear, set={"steps": 1}).record.cost
    assert cost.parameters == 40 + 8 + 148 + 197 * 8
    assert cost.flops == 15 * 15 * 4 * 9 + 7 * 7 * 4 * 36 + 196 * 8
