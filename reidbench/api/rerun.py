"""Repeat a recorded run on the simulator. A record never chooses what is imported or executed."""

from reidbench.api.resolve import Resolver
from reidbench.api.run import RunOptions, prepared
from reidbench.protocol.schema import Protocol, protocol_names
from reidbench.runs.record import Record
from reidbench.runs.verification import differences

_OTHER_FILES = {"data", "train_data", "weights"}


def can_rerun(record: Record, method: str) -> bool:
    return (
        record.method.reference == method
        and record.origin == "run"
        and _OTHER_FILES.isdisjoint(record.options)
    )


def rerun_differences(record: Record, tolerance: float) -> list[str]:
    """List how a new run differs from the record. Call it only if `can_rerun` allows it."""
    protocol, options = record.protocol, record.options
    is_registered = protocol.name in protocol_names() and options.get("protocol") == protocol.name
    repeat = RunOptions(
        method=record.method.reference,
        protocol=protocol.name if is_registered else Protocol.model_validate(protocol.resolved),
        set=record.method.settings,
        data_options=dict(options.get("data_options", {})),
        split=record.split,
        rerank=record.rerank,
        rerank_options=record.rerank_options,
        seed=record.seed,
        fold=options.get("fold"),
        precision=options.get("precision", "auto"),
    )
    evaluation, source = prepared(repeat, Resolver())
    benchmark = evaluation.benchmark
    now = benchmark.data.fingerprint, benchmark.protocol_info.fingerprint, benchmark.fingerprint
    if now != (record.data.fingerprint, protocol.fingerprint, record.split_fingerprint):
        return ["the data, the protocol or its draws have changed since it was recorded"]
    again = evaluation.record([evaluation.score(source, fold) for fold in benchmark.folds])
    return [f"{text} in a new run" for text in differences(record.metrics, again.metrics, tolerance)]
