"""Print the results of `fsck`, `backup` and `restore`."""

from typing import TYPE_CHECKING

from onnxgate.cli.output.console import print_json, print_line, print_result, print_stderr
from onnxgate.domain.errors import byte_size, counted, quoted

if TYPE_CHECKING:
    from onnxgate.domain.deletion import Cleanup
    from onnxgate.registry.maintenance.backups import BackupResult
    from onnxgate.registry.maintenance.fsck import AffectedFile, FsckResult


def print_fsck_result(result: "FsckResult") -> None:
    for damage in result.damage:
        print_line(f"{damage.key} is {damage.harm.replace('_', ' ')}. It affects:")
        for file in damage.affects:
            print_line(f"  {_describe(file)}")
    for fault in result.database_faults:
        print_line(fault)
    checked = f"{result.blobs} blobs, {byte_size(result.bytes)}"
    print_line(f"{'Clean' if result.clean else 'Not clean'}: checked {checked}.")
    if result.damage:
        print_line("Repair it with --mend-from and a backup, or push the same files again.")


def print_backup_result(verb: str, result: "BackupResult", as_json: bool) -> None:
    size = byte_size(result.bytes_copied)
    sentence = f"{verb} snapshot {result.snapshot}: {result.objects} objects, {size} copied."
    print_result(result, sentence, as_json)
    if result.damaged:
        print_stderr(f"It has no valid copy of {quoted(result.damaged)}. Run `onnxgate fsck`.")


def _describe(file: "AffectedFile") -> str:
    served = f", served at {', '.join(file.aliases)}" if file.aliases else ""
    return {
        "version": f"{file.model}:{file.number} ({file.path}){served}",
        "export": f"an export of {file.model}:{file.number} ({file.path})",
        "goldens": f"revision {file.number} of the goldens of {file.model}",
        "upload": f"the waiting upload {file.path} of {file.model}",
    }[file.kind]


def print_cleanup(cleanup: "Cleanup", as_json: bool) -> None:
    if as_json:
        print_json(cleanup)
        return
    verb = "Would delete" if cleanup.dry_run else "Deleted"
    numbers = f": {', '.join(map(str, cleanup.deleted))}" if cleanup.deleted else ""
    print_line(f"{verb} {counted(len(cleanup.deleted), 'version')} of {cleanup.model}{numbers}.")
    for kept in cleanup.kept:
        print_line(f"  Version {kept.version} stays. {kept.detail}")
    if cleanup.deleted and not cleanup.dry_run:
        print_line("`onnxgate gc` frees their space.")
