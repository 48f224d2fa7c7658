"""The state of a suite's cells: which are on disk already, which remain, and how each one ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mean
from typing import Literal

from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.hashing import digest
from reidbench._util.names import listed
from reidbench._util.progress import notice, progress
from reidbench.errors import UserError
from reidbench.methods.model import Model
from reidbench.methods.parts import learners
from reidbench.protocol.folds import Fold
from reidbench.runs.cache.models import training_key
from reidbench.runs.evaluation import Evaluation, FoldResult
from reidbench.runs.method_source import MethodSource
from reidbench.runs.provenance import Provenance, with_settings
from reidbench.runs.record import Candidate, Choice
from reidbench.runs.subject import earlier_records, save_record, vouched_key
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
        self.outcomes: list[Outcome] = []
        self._out, self._prepare, self._dry_run = out, prepare, dry_run
        self._outcome_of: dict[Cell, Outcome] = {}
        self._by_work: dict[str, Outcome] = {}
        self._pending: dict[Cell, list[Job]] = {}
        self._results: dict[Job, FoldResult] = {}
        self._trainings: set[str] = set()
        self._renamed: set[Path] = set()
        self._total = 0

    def add(self, cells: Sequence[Cell]) -> None:
        """Check every cell, so that a mistake in the last shows before the first one trains."""
        redone: dict[str, list[str]] = defaultdict(list)
        with progress("Checking cells", len(cells)) as advance:
            for cell in cells:
                if reason := self._add(cell):
                    redone[reason].append(cell.keywords["method"])
                advance(1)
        for path in self._renamed - {outcome.record for outcome in self.outcomes}:
            path.unlink(missing_ok=True)
        for reason, methods in redone.items():
            notice(
                f"Finished cells of {listed(methods)} will run again ({len(methods)} in all), "
                f"because {reason}. If nothing that affects the results has changed, --reuse keeps them."
            )

    def jobs(self) -> Iterator[Job]:
        """Once a fold has failed, its cell yields no more."""
        for cell, jobs in list(self._pending.items()):
            yield from (job for job in jobs if cell in self._pending)

    def take(self, job: Job, attempt: Attempt) -> None:
        """Note how a job ended, and write its cell's record if it was the last."""
        cell, outcome = job.cell, self._outcome_of[job.cell]
        if cell not in self._pending:
            return
        if isinstance(attempt, str):
            outcome.status, outcome.error = "failed", attempt
        else:
            self._results[job] = attempt
            if not self._results.keys() >= set(self._pending[cell]):
                return
            results = [self._results.pop(done) for done in self._pending[cell]]
            record = job.evaluation.record(results, row=cell.row, chosen=cell.chosen)
            _, outcome.record = save_record(record, self._out, job.evaluation.name(cell.file_label))
            outcome.status, outcome.metrics = "done", record.metrics
        del self._pending[cell]
        result = f"failed. {outcome.error}" if outcome.error else f"rank-1 {outcome.metrics['rank1']:.2%}"
        notice(f"[{self._total - len(self._pending)}/{self._total}] {outcome.title}: {result}")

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

    def _add(self, cell: Cell) -> str | None:
        """Return why the cell is run again, if it has been finished before."""
        outcome = Outcome(f"{cell.title}, on val" if cell.contest else cell.title)
        try:
            evaluation, source = self._prepare(cell)
        except PLUGIN_ERRORS as error:
            if cell.row.varied and not cell.chosen:  # a table with a hole in it is of little use
                raise UserError(f"{cell.title}: {explain(error)}") from error
            outcome.status, outcome.error = "failed", explain(error)
            notice(f"{cell.title}: cannot run. {outcome.error}")
            self.outcomes.append(outcome)
            return None
        self._outcome_of[cell] = self._by_work.setdefault(evaluation.name(cell.file_label), outcome)
        if self._outcome_of[cell] is not outcome:
            notice(f"{cell.title}: the same work as an earlier cell.")
            return None
        self.outcomes.append(outcome)
        jobs = [Job(cell, evaluation, source, fold) for fold in evaluation.benchmark.folds]
        reason = self._skip_if_finished(jobs[0], outcome)
        if outcome.status == "pending":
            needed = set().union(*(job.training_keys() for job in jobs))
            outcome.trainings = len(needed - self._trainings)
            self._trainings |= needed
            self._pending[cell], self._total = jobs, self._total + 1
        return reason

    def _skip_if_finished(self, job: Job, outcome: Outcome) -> str | None:
        """If the cell has a record that may not be kept, return the reason."""
        fitter, name = job.source.fitters[job.fold], job.evaluation.name(job.cell.file_label)
        model, under_any_label = fitter.spec.info, f"*.{name.partition('.')[2]}"
        if not (earlier := dict(earlier_records(self._out, under_any_label)) if fitter.context.cache else {}):
            return None
        vouched = vouched_key(model, self._out, fitter.context.reuse)
        same_code = [
            path
            for path, record in earlier.items()
            if record.method.key == (vouched or model.key)
            and (vouched or record.method.source == model.source)
        ]
        if not same_code:
            return "its source code has changed"
        if not (fitter.context.reuse or fitter.spec.is_reusable):
            return "the class does not declare `reusable = True`"
        path = min(same_code, key=lambda path: not path.name.startswith(name))
        outcome.status, outcome.record, outcome.metrics = "skipped", path, earlier[path].metrics
        if not self._dry_run:
            outcome.record = self._relabelled(earlier[path], path, job.cell, name)
        return None

    def _relabelled(self, record: Provenance, path: Path, cell: Cell, name: str) -> Path:
        """Give a finished record the label, position and file name that its cell has now."""
        target = path.with_name(f"{name.partition('.')[0]}.{path.name.partition('.')[2]}")
        relabelled = record.model_copy(update={"row": cell.row, "chosen": cell.chosen})
        if target != path and target.exists():  # it holds another result
            target = target.with_stem(f"{name}-{digest(path.name)[:6]}")
        if target != path or relabelled.model_dump() != record.model_dump():
            relabelled.save(target)
        if target != path and getattr(record, "row", None):
            self._renamed.add(path)
        return target
