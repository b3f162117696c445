"""Look after a registry. All but `delete` work on it directly, with the server's settings."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.outcomes import Exit
from onnxgate.cli.output import answer, complain, print_json, say
from onnxgate.domain.errors import NotFound, byte_size, quoted

if TYPE_CHECKING:
    from onnxgate.registry import Registry
    from onnxgate.registry.maintenance.backups import BackupResult
    from onnxgate.registry.maintenance.fsck import AffectedFile, FsckResult

commands = typer.Typer()

Backup = Annotated[Path, typer.Argument(metavar="FOLDER", file_okay=False, resolve_path=True)]


@commands.command()
def delete(
    version: Annotated[str, typer.Argument(metavar="VERSION", help="By number, as in ocr:2.")],
    as_json: options.Json = False,
) -> None:
    """Delete a version that no alias serves or would next roll back to."""
    model, ref = options.split_version(version)
    if not (ref.isascii() and ref.isdigit()):
        raise typer.BadParameter(f"Name the version by its number, as in {model}:2.")
    with options.connected() as client:
        client.delete_version(model, int(ref))
    deleted = {"model": model, "version": int(ref), "deleted": True}
    answer(deleted, f"Deleted {model}:{ref}. `onnxgate gc` frees its space.", as_json)


@commands.command()
def gc(
    data_dir: options.DataDir = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove stored bytes that nothing uses. It is safe while the registry runs."""
    from onnxgate.registry.maintenance.gc import collect

    def waiting(jobs: int) -> None:
        complain(f"Waiting for running jobs that might use some of it: {jobs}.")

    with _existing(data_dir) as registry:
        freed = collect(registry, dry_run=dry_run, waiting=waiting)
    verb = "Would free" if dry_run else "Freed"
    answer(freed, f"{verb} {byte_size(freed.bytes)} in {freed.objects} objects.", as_json)


@commands.command()
def fsck(
    data_dir: options.DataDir = None,
    quick: Annotated[bool, typer.Option("--quick", help="Compare only sizes.")] = False,
    mend_from: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", file_okay=False, help="Mend blobs from this backup."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find damaged and missing blobs, and name what they affect. Exits with 3 if any remain."""
    from onnxgate.registry.maintenance.backups import repair
    from onnxgate.registry.maintenance.fsck import verify

    with _existing(data_dir) as registry:
        audit = verify(registry, quick=quick)
        if mend_from and (mended := repair(registry, mend_from, audit.damage)):
            complain(f"Mended from the backup: {quoted(mended)}.")
            audit = verify(registry, quick=quick)
    if as_json:
        print_json(audit)
    else:
        _show(audit)
    if not audit.clean:
        raise typer.Exit(Exit.OTHER)


@commands.command()
def backup(folder: Backup, data_dir: options.DataDir = None, as_json: options.Json = False) -> None:
    """Add a snapshot of the running registry to a folder. Only new blobs are copied."""
    from onnxgate.registry.maintenance.backups import back_up

    with _existing(data_dir) as registry:
        _conclude("Wrote", back_up(registry, folder), as_json)


@commands.command()
def restore(
    folder: Backup,
    data_dir: options.DataDir = None,
    snapshot: Annotated[str | None, typer.Option(help="By default, the newest.")] = None,
    as_json: options.Json = False,
) -> None:
    """Fill an empty registry from a backup, whichever database and storage it came from."""
    from onnxgate.registry.maintenance import backups
    from onnxgate.server.launch import connected
    from onnxgate.settings import load_settings

    with connected(load_settings(data_dir)) as registry:
        _conclude("Restored", backups.restore(registry, folder, snapshot), as_json)


def _existing(data_dir: Path | None) -> "AbstractContextManager[Registry]":
    from onnxgate.server.launch import opened
    from onnxgate.settings import load_settings

    settings = load_settings(data_dir)
    if settings.database_url is None and not (settings.data_dir / "registry.db").exists():
        raise NotFound(
            "no_registry",
            f"{settings.data_dir} holds no registry. This command runs beside the server: give "
            "it the server's --data-dir, or its ONNXGATE_DATABASE_URL and ONNXGATE_STORAGE_URL.",
        )
    return opened(settings, migrate=False)


def _conclude(verb: str, copied: "BackupResult", as_json: bool) -> None:
    size = byte_size(copied.bytes_copied)
    sentence = f"{verb} snapshot {copied.snapshot}: {copied.objects} objects, {size} copied."
    answer(copied, sentence, as_json)
    if copied.damaged:
        complain(f"It has no sound copy of {quoted(copied.damaged)}. Run `onnxgate fsck`.")
        raise typer.Exit(Exit.OTHER)


def _show(audit: "FsckResult") -> None:
    for damage in audit.damage:
        say(f"{damage.key} is {damage.harm.replace('_', ' ')}. It affects:")
        for victim in damage.affects:
            say(f"  {_describe(victim)}")
    for fault in audit.database_faults:
        say(fault)
    checked = f"{audit.blobs} blobs, {byte_size(audit.bytes)}"
    say(f"{'Clean' if audit.clean else 'Not clean'}: checked {checked}.")
    if audit.damage:
        say("Mend it with --mend-from and a backup, or push the same files again.")


def _describe(victim: "AffectedFile") -> str:
    served = f", served at {', '.join(victim.aliases)}" if victim.aliases else ""
    return {
        "version": f"{victim.model}:{victim.number} ({victim.path}){served}",
        "export": f"an export of {victim.model}:{victim.number} ({victim.path})",
        "goldens": f"revision {victim.number} of the goldens of {victim.model}",
        "upload": f"the waiting upload {victim.path} of {victim.model}",
    }[victim.kind]
