"""`reidbench cache`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import reidbench
from reidbench.cli import options
from reidbench.cli.options import flag, option
from reidbench.cli.output import print_json

if TYPE_CHECKING:
    from reidbench.api.cache import CacheUsage


@click.group(invoke_without_command=True)
@options.as_json
@click.pass_context
def cache(context: click.Context, as_json: bool) -> None:
    """Show what the cache holds, or make it smaller."""
    if context.invoked_subcommand:
        return
    usage = reidbench.cache()
    if as_json:
        print_json(usage._asdict())
        return
    click.echo(f"The cache is in {usage.folder}.")
    _print_sizes(usage, "It is empty.")
    click.echo(f"It is kept under {usage.limit_gb:g} GB, apart from checkpoints and fetched data.")


@cache.command()
@option("--limit-gb", "The size to shrink to, in place of the usual limit.", type=click.FloatRange(0))
@option("--days", "Remove what was unused for this long.", type=click.FloatRange(0), default=30)
def prune(**choices: Any) -> None:
    """Remove old entries. Checkpoints and fetched data stay."""
    _print_removed(reidbench.prune_cache(**choices))


@cache.command()
@flag("--checkpoints", "Also remove the checkpoints of unfinished trainings.")
@flag("--data", "Also remove what `reidbench data fetch` got.")
def clear(**choices: Any) -> None:
    """Remove all trained models, signatures, indexes and detections."""
    _print_removed(reidbench.clear_cache(**choices))


def _print_removed(removed: CacheUsage) -> None:
    if removed.sizes:
        click.echo("Removed:")
    _print_sizes(removed, "There was nothing to remove.")


def _print_sizes(usage: CacheUsage, if_empty: str) -> None:
    for kind, size in usage.sizes.items():
        click.echo(f"  {kind:12}{usage.entries[kind]:7,}{size / 1e6:12,.1f} MB")
    if not usage.sizes:
        click.echo(if_empty)
