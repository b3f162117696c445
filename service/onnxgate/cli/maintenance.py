"""Maintain a registry. Only deleting uses its API: the other commands use the server's settings."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.exit_status import ExitStatus
from onnxgate.cli.output.console import print_json, print_result, print_stderr
from onnxgate.cli.output.maintenance import print_backup_result, print_cleanup, print_fsck_result
from onnxgate.domain.errors import NotFound, byte_size, quoted

if TYPE_CHECKING:
    from onnxgate.registry import Registry


BackupFolder = Annotated[Path, typer.Argument(metavar="FOLDER", file_okay=False, resolve_path=True)]


def delete(
    version: Annotated[
        str, typer.Argument(metavar="VERSION|MODEL", help="ocr:2, or ocr with --unpublished.")
    ],
    unpublished: Annotated[
        bool, typer.Option("--unpublished", help="Delete the old versions that nothing needs.")
    ] = False,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="With --unpublished: such as 90d or 12h.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --unpublished: only list the versions.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Delete a version that no alias serves or would next roll back to, or many old ones."""
    if unpublished:
        _delete_unpublished(_model_name(version), older_than, dry_run, as_json)
        return
    options.only_for("--unpublished", older_than=older_than, dry_run=dry_run)
    model, ref = options.split_version(version)
    if not (ref.isascii() and ref.isdigit()):
        raise typer.BadParameter(f"Name the version by its number, as in {model}:2.")
    with options.open_client() as client:
        client.delete_version(model, int(ref))
    deleted = {"model": model, "version": int(ref), "deleted": True}
    print_result(deleted, f"Deleted {model}:{ref}. `onnxgate gc` frees its space.", as_json)


def delete_model(
    model: Annotated[str, typer.Argument(metavar="MODEL")], as_json: options.Json = False
) -> None:
    """Delete a model whose aliases serve nothing, with its versions and goldens."""
    with options.open_client() as client:
        client.delete_model(_model_name(model))
    sentence = f"Deleted {model}. `onnxgate gc` frees its space."
    print_result({"model": model, "deleted": True}, sentence, as_json)


def gc(
    data_dir: options.DataDir = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be freed.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove stored bytes that nothing uses. It is safe while the registry runs."""
    from onnxgate.registry.maintenance.gc import collect

    def print_waiting(jobs: int) -> None:
        print_stderr(f"Waiting for running jobs that might use these bytes: {jobs}.")

    with _open_existing_registry(data_dir) as registry:
        freed = collect(registry, dry_run=dry_run, waiting=print_waiting)
    verb = "Would free" if dry_run else "Freed"
    print_result(freed, f"{verb} {byte_size(freed.bytes)} in {freed.objects} objects.", as_json)


def fsck(
    data_dir: options.DataDir = None,
    quick: Annotated[bool, typer.Option("--quick", help="Compare only sizes.")] = False,
    repair_from: Annotated[
        Path | None,
        typer.Option(
            "--mend-from", metavar="FOLDER", file_okay=False, help="Repair blobs from this backup."
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find damaged and missing blobs, and name what they affect. Exits with 3 if any remain."""
    from onnxgate.registry.maintenance.backups import repair
    from onnxgate.registry.maintenance.fsck import verify

    with _open_existing_registry(data_dir) as registry:
        result = verify(registry, quick=quick)
        if repair_from and (repaired := repair(registry, repair_from, result.damage)):
            print_stderr(f"Repaired from the backup: {quoted(repaired)}.")
            result = verify(registry, quick=quick)
    if as_json:
        print_json(result)
    else:
        print_fsck_result(result)
    if not result.clean:
        raise typer.Exit(ExitStatus.ERROR)


def backup(
    folder: BackupFolder, data_dir: options.DataDir = None, as_json: options.Json = False
) -> None:
    """Add a snapshot of the running registry to a folder. Only new blobs are copied."""
    from onnxgate.registry.maintenance.backups import back_up

    with _open_existing_registry(data_dir) as registry:
        result = back_up(registry, folder)
    print_backup_result("Wrote", result, as_json)
    if result.damaged:
        raise typer.Exit(ExitStatus.ERROR)


def restore(
    folder: BackupFolder,
    data_dir: options.DataDir = None,
    snapshot: Annotated[str | None, typer.Option(help="Its name. [default: the newest]")] = None,
    as_json: options.Json = False,
) -> None:
    """Restore a backup into an empty registry, on any kind of database and storage."""
    from onnxgate.registry.maintenance import backups
    from onnxgate.server.launch import connect_registry
    from onnxgate.settings import load_settings

    with connect_registry(load_settings(data_dir)) as registry:
        result = backups.restore(registry, folder, snapshot)
    print_backup_result("Restored", result, as_json)
    if result.damaged:
        raise typer.Exit(ExitStatus.ERROR)


def _delete_unpublished(model: str, older_than: str | None, dry_run: bool, as_json: bool) -> None:
    from onnxgate.domain.deletion import AGE

    if older_than is None or not AGE.fullmatch(older_than):
        advice = "Give an age of up to four digits and a unit (s, m, h, d or w), such as 90d."
        raise typer.BadParameter(advice, param_hint="--older-than")
    with options.open_client() as client:
        print_cleanup(client.delete_unpublished(model, older_than, dry_run=dry_run), as_json)


def _model_name(text: str) -> str:
    if (model := options.split_version(text)[0]) != text:
        raise typer.BadParameter(f"Name the model alone, as in {model}.")
    return model


def _open_existing_registry(data_dir: Path | None) -> "AbstractContextManager[Registry]":
    from onnxgate.server.launch import open_registry
    from onnxgate.settings import load_settings

    settings = load_settings(data_dir)
    if settings.database_url is None and not (settings.data_dir / "registry.db").exists():
        raise NotFound(
            "no_registry",
            f"{settings.data_dir} holds no registry. Run this command where the server runs: "
            "give it the server's --data-dir, or its ONNXGATE_DATABASE_URL and "
            "ONNXGATE_STORAGE_URL.",
        )
    return open_registry(settings, migrate=False)
