# moved: the lead deletes this file once translation and the detector study use `Subject`.
from typing import Any, Generic

from reidbench.methods.model import Context
from reidbench.runs.model_spec import AnyModel
from reidbench.runs.provenance import Caveats
from reidbench.runs.provenance import ScoredSplit as ScoredSplit
from reidbench.runs.subject import Subject
from reidbench.runs.training_set import data_info


class Task(Generic[AnyModel]):
    def __init__(self, spec: Any, data: Any, command: Any) -> None:
        self.spec, self.data, self.command = spec, data, command

    def provenance(self, training: Any, seed: int, used: Any) -> Any:
        return Subject(self.spec.info, Context(seed=seed, used=used)).provenance(
            self.data, self.command, training
        )


class DatasetTask(Task[AnyModel]):
    def __init__(self, fitter: Any, dataset: Any, split: Any, command: Any) -> None:
        super().__init__(fitter.spec, data_info(dataset), command)
        self.fitter, self.dataset, self.split = fitter, dataset, split
        self.notes: list[str] = []

    def dataset_provenance(self, training: Any, used: Any, notes: Any = ()) -> Any:
        subject = self.fitter.subject(Caveats([*self.notes, *self.dataset.notes, *notes]))
        return subject.provenance(
            self.data, self.command, training, context=Context(used=used), split=self.split
        )

    def work_name(self, title: str, *deciders: object) -> str:
        return self.fitter.subject(Caveats()).work_name(title, self.data, *deciders)

    def file_stem(self, work_name: str, results: object) -> str:
        return work_name
