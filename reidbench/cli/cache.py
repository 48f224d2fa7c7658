"""`reidbench cache`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from reidbench.cli import options

if TYPE_CHECKING:
    from reidbench.api.cache import CacheUsage


@click.group("cache", invoke_without_command=True)
@options.as_json
@click.pass_context
def cache_command(context: click.Context, as_json: bool) -> None:
    """Show what the cache holds, or make it smaller."""
    from reidbench.api.cache import cache

    if context.invoked_subcommand:
        return
    usage = cache()
    if as_json:
        click.echo(json.dumps(usage._asdict(), default=str))
        return
    click.echo(f"The cache is in {usage.folder}.")
    _print_sizes(usage, "It is empty.")
    click.echo(f"It is kept under {usage.limit_gb:g} GB, apart from checkpoints and fetched data.")


@cache_command.command()
@click.option(
    "--limit-gb", type=click.FloatRange(0), help="The size to shrink to, in place of the usual limit."
)
@click.option("--days", type=click.FloatRange(0), default=30, help="Remove what was unused for this long.")
def prune(**choices: Any) -> None:
    """Remove old entries. Checkpoints and fetched data stay."""
    from reidbench.api.cache import prune_cache

    _print_removed(prune_cache(**choices))


@cache_command.command()
@click.option("--checkpoints", is_flag=True, help="Also remove the checkpoints of unfinished trainings.")
@click.option("--data", is_flag=True, help="Also remove what `reidbench data fetch` got.")
def clear(**choices: Any) -> None:
    """Remove all trained models, signatures, indexes and detections."""
    from reidbench.api.cache import clear_cache

    _print_removed(clear_cache(**choices))


def _print_removed(removed: CacheUsage) -> None:
    if removed.sizes:
        click.echo("Removed:")
    _print_sizes(removed, "There was nothing to remove.")


def _print_sizes(usage: CacheUsage, if_empty: str) -> None:
    for kind, size in usage.sizes.items():
        click.echo(f"  {kind:12}{usage.entries[kind]:7,}{size / 1e6:12,.1f} MB")
    if not usage.sizes:
        click.echo(if_empty)
