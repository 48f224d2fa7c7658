"""The state of a suite's cells: which are on disk already, which remain, and how each one ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mean
from typing import Literal

from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.names import listed
from reidbench._util.progress import notice, progress
from reidbench.errors import UserError
from reidbench.methods.model import Model
from reidbench.methods.parts import learners
from reidbench.protocol.folds import Fold
from reidbench.runs.cache.models import training_key
from reidbench.runs.evaluation import Evaluation, FoldResult
from reidbench.runs.method_source import MethodSource
from reidbench.runs.provenance import with_settings
from reidbench.runs.record import Candidate, Choice, Record
from reidbench.runs.subject import RecordFolder
from reidbench.runs.suites.file import Cell, Contest
from reidbench.runs.training_set import TrainingSet

Preparer = Callable[[Cell], tuple[Evaluation, MethodSource]]  # from `api/`, which alone resolves names
Attempt = FoldResult | str  # or why it failed


@dataclass
class Outcome:
    title: str
    status: Literal["pending", "done", "skipped", "failed"] = "pending"
    record: Path | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    trainings: int = 0  # those that this cell needs, and no earlier cell does


@dataclass(frozen=True, eq=False)
class Job:
    """One fold of one cell."""

    cell: Cell
    evaluation: Evaluation
    source: MethodSource
    fold: Fold

    @property
    def title(self) -> str:
        has_others = len(self.evaluation.benchmark.folds) > 1
        return f"{self.cell.title}, fold {self.fold.number}" if has_others else self.cell.title

    @property
    def record_name(self) -> str:
        return self.evaluation.name(self.cell.file_label)

    def training_keys(self) -> set[str]:
        """Identify the trainings that it needs. Jobs with the same key share that training."""
        fitter = self.source.fitters[self.fold]
        data = fitter.train_data or TrainingSet.of_fold(self.fold)
        keys = set()
        for model in learners(fitter.spec.unfitted) if fitter.trains else ():
            is_shared = fitter.context.cache and type(model).state is not Model.state
            keys.add(training_key(model, (data.fingerprint, is_shared or self.cell.title), fitter.context))
        return keys

    def attempt(self) -> Attempt:
        try:
            return self.evaluation.score(self.source, self.fold, examples=True)
        except PLUGIN_ERRORS as error:
            return explain(error)


class Plan:
    def __init__(self, out: Path, prepare: Preparer, dry_run: bool) -> None:
        self._out, self._prepare, self._dry_run = RecordFolder(out), prepare, dry_run
        self.outcomes: list[Outcome] = []
        self._outcome_of: dict[Cell, Outcome] = {}  # cells that are the same work share one
        self._by_record_name: dict[str, Outcome] = {}
        self._pending: dict[Cell, dict[Job, FoldResult | None]] = {}
        self._trainings: set[str] = set()
        self._redone: dict[str, list[str]] = defaultdict(list)  # methods, by why finished cells run again

    def add(self, cells: Sequence[Cell]) -> None:
        """Check every cell, so that a mistake in the last shows before the first one trains."""
        self._redone.clear()
        relabelled: set[Path] = set()
        with progress("Checking cells", len(cells)) as advance:
            for cell in cells:
                advance(1)
                if not (jobs := self._new_jobs(cell)):
                    continue
                outcome = self._outcome_of[cell]
                if earlier := self._earlier_record(jobs[0]):
                    path, record = earlier
                    outcome.status, outcome.record, outcome.metrics = "skipped", path, record.metrics
                    if not self._dry_run:
                        outcome.record = self._relabel(record, path, jobs[0])
                        if record.row:  # one from `reidbench run` keeps its own file too
                            relabelled.add(path)
                    continue
                needed = set().union(*(job.training_keys() for job in jobs))
                outcome.trainings = len(needed - self._trainings)
                self._trainings |= needed
                self._pending[cell] = dict.fromkeys(jobs)
        for path in relabelled - {outcome.record for outcome in self.outcomes}:
            path.unlink(missing_ok=True)
        for reason, methods in self._redone.items():
            notice(
                f"Finished cells of {listed(methods)} will run again ({len(methods)} in all), "
                f"because {reason}. If nothing that affects the results has changed, --reuse keeps them."
            )

    def jobs(self) -> Iterator[Job]:
        """Once a fold has failed, its cell yields no more."""
        for cell, jobs in list(self._pending.items()):
            yield from (job for job in list(jobs) if cell in self._pending)

    def take(self, job: Job, attempt: Attempt) -> None:
        """Note how a job ended, and write its cell's record if it was the last."""
        cell, outcome = job.cell, self._outcome_of[job.cell]
        if not (results := self._pending.get(cell)):
            return
        if isinstance(attempt, str):
            outcome.status, outcome.error = "failed", attempt
        else:
            results[job] = attempt
            if len(done := list(filter(None, results.values()))) < len(results):
                return
            record = job.evaluation.record(done, row=cell.row, chosen=cell.chosen)
            _, outcome.record = self._out.save(record, job.record_name)
            outcome.status, outcome.metrics = "done", record.metrics
        del self._pending[cell]
        total = sum(other.status != "skipped" for other in self._by_record_name.values())
        result = f"failed. {outcome.error}" if outcome.error else f"rank-1 {outcome.metrics['rank1']:.2%}"
        notice(f"[{total - len(self._pending)}/{total}] {outcome.title}: {result}")

    def winners(self) -> list[Cell]:
        """Return the test cells of each contest's best combination, by its mean over seeds on val."""
        entries: dict[Contest, dict[int, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        for cell in self._outcome_of:
            if cell.contest:
                entries[cell.contest][cell.row.position].append(cell)
        return [cell for contest, grid in entries.items() for cell in self._winner(contest, [*grid.values()])]

    def _winner(self, contest: Contest, combinations: list[list[Cell]]) -> list[Cell]:
        outcomes = [[self._outcome_of[cell] for cell in seeds] for seeds in combinations]
        statuses = {outcome.status for seeds in outcomes for outcome in seeds}
        title = f"Winner for {contest.title}"
        if "failed" in statuses:
            self.outcomes.append(Outcome(title, "failed", error="A combination could not be scored on val."))
            return []
        if "pending" in statuses:  # in a dry run
            trainings = sum(outcome.trainings for outcome in outcomes[0])
            self.outcomes.append(Outcome(title, trainings=trainings))
            return []
        scores = [mean(outcome.metrics[contest.metric] for outcome in seeds) for seeds in outcomes]
        candidates = [
            Candidate(settings=seeds[0].point, score=score)
            for seeds, score in zip(combinations, scores, strict=True)
        ]
        best = combinations[scores.index(max(scores))]
        notice(f"{with_settings(title, best[0].point)}: mean {contest.metric} on val {max(scores):.2%}.")
        chosen = Choice(metric=contest.metric, candidates=candidates)
        return [
            replace(cell, keywords=cell.keywords | {"split": "test"}, contest=None, chosen=chosen)
            for cell in best
        ]

    def _new_jobs(self, cell: Cell) -> list[Job]:
        """Give the cell an outcome. Return its jobs, unless it cannot run or repeats an earlier cell."""
        outcome = Outcome(f"{cell.title}, on val" if cell.contest else cell.title)
        try:
            evaluation, source = self._prepare(cell)
        except PLUGIN_ERRORS as error:
            if cell.row.varied and not cell.chosen:  # a table with a hole in it is of little use
                raise UserError(f"{cell.title}: {explain(error)}") from error
            self.outcomes.append(replace(outcome, status="failed", error=explain(error)))
            notice(f"{cell.title}: cannot run. {explain(error)}")
            return []
        jobs = [Job(cell, evaluation, source, fold) for fold in evaluation.benchmark.folds]
        self._outcome_of[cell] = self._by_record_name.setdefault(jobs[0].record_name, outcome)
        if self._outcome_of[cell] is not outcome:
            notice(f"{cell.title}: the same work as an earlier cell.")
            return []
        self.outcomes.append(outcome)
        return jobs

    def _earlier_record(self, job: Job) -> tuple[Path, Record] | None:
        """Find a record that finishes the cell. If there are only some that may not be kept, note why."""
        fitter, name, method = job.source.fitters[job.fold], job.record_name, job.cell.keywords["method"]
        model, under_any_label = fitter.spec.info, f"*.{name.partition('.')[2]}"
        if not (fitter.context.cache and (earlier := self._out.records(under_any_label))):
            return None
        vouched = self._out.vouched_key(model, fitter.context.reuse)
        same_code = [
            (path, record)
            for path, record in earlier.items()
            if isinstance(record, Record)
            and record.method.key == (vouched or model.key)
            and (vouched or record.method.source == model.source)
        ]
        if not same_code:
            self._redone["its source code has changed"].append(method)
            return None
        if not (fitter.context.reuse or fitter.spec.is_reusable):
            self._redone["the class does not declare `reusable = True`"].append(method)
            return None
        return min(same_code, key=lambda found: not found[0].name.startswith(name))

    def _relabel(self, record: Record, path: Path, job: Job) -> Path:
        """Give a finished record the label, position and file name that its cell has now."""
        row, chosen = job.cell.row, job.cell.chosen
        if path.name.startswith(job.record_name) and (record.row, record.chosen) == (row, chosen):
            return path
        return self._out.write(record.model_copy(update={"row": row, "chosen": chosen}), job.record_name)[1]
