"""Time and memory at ten times the size, and reads as history grows a hundredfold."""

import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import onnx
from sqlalchemy import insert, select, update

from benchmarks.measuring import duration, in_turn, megabytes, peak_memory, row, seconds
from benchmarks.setups import Fixtures, Running, Sample, registry
from onnxgate.store.database import Database
from onnxgate.store.tables.catalog import Model, Report, Version
from tests.support.cases import parse


def measure_sizes(fixtures: Fixtures, setup: str) -> None:
    with registry(fixtures, setup) as running:
        _measure_sizes(fixtures, running, setup)


def _measure_sizes(fixtures: Fixtures, running: Running, setup: str) -> None:
    tenfold = {
        "weights": (fixtures.layers("100 MB", 6), fixtures.large),
        "nodes": (fixtures.chain(1000), fixtures.chain(10_000)),
        "golden cases": (_images(fixtures, 100), _images(fixtures, 1000)),
    }
    for what, samples in tenfold.items():
        renames = {s.name: partial(running.rename, running.push(s), s) for s in samples}
        times = in_turn({name: partial(seconds, rename) for name, rename in renames.items()})
        peaks = in_turn(
            {n: partial(peak_memory, running.server.pid, r) for n, r in renames.items()}
        )
        small, large = renames
        row(
            f"Rename → verdict, ten times the {what}, {setup}",
            f"{large}: {duration(times[large])}, {megabytes(peaks[large])}",
            f"{small}: {duration(times[small])}, {megabytes(peaks[small])}",
            f"{times[large] / times[small]:.1f}x time, {peaks[large] / peaks[small]:.2f}x memory",
        )


def measure_history(fixtures: Fixtures, setup: str) -> None:
    """Each history has a database of its own, so that a scan of a whole table would show."""
    paths = {
        "List the models": "/models",
        "List a history": "/models/{}/versions",
        "Read an alias's version": "/models/{}/versions/production",  # which no cache answers
        "Resolve an alias": "/models/{}/aliases/production",
    }
    with ExitStack() as stack:
        servers = {}
        for count in (1000, 100_000):
            running = stack.enter_context(registry(fixtures, setup))
            model = running.push(fixtures.chain(10), publish="production")
            _clone_first_version(Database(running.settings), model, count)
            servers[model] = stack.enter_context(running.server.http(running.token))
        for work, path in paths.items():
            reads = {model: _timed(http.get, path.format(model)) for model, http in servers.items()}
            few, many = in_turn(reads, rounds=50).values()
            row(
                f"{work}, 100,000 versions, {setup}",
                duration(many),
                f"1,000 versions {duration(few)}",
                f"{many / few:.2f}x as long",
            )


def _timed(get: Callable[[str], Any], path: str) -> Callable[[], float]:
    return partial(seconds, lambda: get(path).raise_for_status())


def _clone_first_version(database: Database, name: str, count: int) -> None:
    """Write the rows that `count` uploads would have left."""
    with database.writer.begin() as connection:
        model = connection.scalar(select(Model.id).where(Model.name == name))
        version, report = (
            connection.execute(table.select().where(table.c.model_id == model)).one()._asdict()
            for table in (Version.__table__, Report.__table__)
        )
        numbers = range(2, count + 1)
        versions = [version | {"number": n, "root": n, "origin": str(n)} for n in numbers]
        connection.execute(insert(Version), versions)
        del report["id"]
        connection.execute(insert(Report), [report | {"version": number} for number in numbers])
        own = select(Report.id).where(Report.model_id == model, Report.version == Version.number)
        cloned = update(Version).where(Version.model_id == model)
        connection.execute(cloned.values(report_id=own.scalar_subquery()))
        connection.execute(update(Model).where(Model.id == model).values(last_version=count))
        connection.exec_driver_sql("ANALYZE")
    database.engine.dispose()


def _images(fixtures: Fixtures, cases: int) -> Sample:
    """Each case holds 300 kB, so that keeping them all in memory would show."""
    shape = "float[1,3,112,112]"
    onnx.save(parse(f"({shape} x) => ({shape} y) {{ y = Tanh(x) }}"), path := fixtures.new(".onnx"))
    random = np.random.default_rng(0)
    with zipfile.ZipFile(goldens := fixtures.new(".zip"), "w") as archive:
        for case in range(cases):
            with archive.open(f"case_{case}.npz", "w") as file:
                np.savez(file, x=random.random((1, 3, 112, 112), np.float32))
    return Sample(f"{cases:,} cases", path, goldens, "y")
