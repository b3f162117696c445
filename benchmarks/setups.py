"""The registries under measurement, and the models that they are given."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import onnx
import psycopg
from onnx import helper

from onnxgate import Client
from onnxgate.settings import Settings
from tests.support.cases import parse
from tests.support.real_models import REAL_MODELS, build_large_model
from tests.support.servers import Postgres, Redis, Server, bytes_in, shared_settings

SETUPS = ("serve", "PostgreSQL")


@dataclass(frozen=True)
class Sample:
    name: str
    path: Path
    goldens: Path
    output: str


class Fixtures:
    """A folder, and the models in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def new(self, suffix: str = "") -> Path:
        return self.folder / f"{uuid4().hex}{suffix}"

    def sample(self, name: str, path: Path, feed: dict[str, Any], output: str) -> Sample:
        np.savez(goldens := self.new(".npz"), **feed)
        return Sample(name, path, goldens, output)

    def real(self, key: str, name: str) -> Sample:
        real = REAL_MODELS[key]
        return self.sample(
            name, real.path(), real.feed(), onnx.load(real.path()).graph.output[0].name
        )

    @cached_property
    def minilm(self) -> Sample:
        return self.real("minilm", "MiniLM")

    @cached_property
    def large(self) -> Sample:
        return self.layers("1 GB", 60)

    def layers(self, name: str, count: int) -> Sample:
        build_large_model(path := self.new(".onnx"), count)
        return self.sample(name, path, {"x": np.ones((1, 2048), np.float32)}, "y")

    def chain(self, nodes: int) -> Sample:
        model = parse("(float[1,8] x) => (float[1,8] y) { }")
        names = ["x", *(f"value_{number}" for number in range(1, nodes)), "y"]
        model.graph.node.extend(
            helper.make_node(operator, [source], [target])
            for operator, (source, target) in zip(cycle(("Sin", "Cos")), pairwise(names))
        )
        onnx.save(model, path := self.new(".onnx"))
        return self.sample(f"{nodes:,} nodes", path, {"x": np.ones((1, 8), np.float32)}, "y")


@dataclass(frozen=True)
class Running:
    server: Server
    client: Client
    token: str
    settings: Settings

    def push(self, sample: Sample, **options: Any) -> str:
        """Upload a sample as a new model, and give its name."""
        name = uuid4().hex
        job = self.client.push(name, sample.path, goldens=sample.goldens, **options)
        assert job.verdict == "passed", job
        return name

    def rename(self, model: str, sample: Sample) -> int:
        """To a new name each time, so that no earlier child is given again."""
        job = self.client.edit(model, 1, rename={sample.output: f"output_{uuid4().hex[:8]}"})
        assert job.verdict == "passed" and job.version, job
        return job.version

    def stored_bytes(self) -> int:
        """Blobs and database together."""
        root = Path(self.settings.storage_url or self.settings.data_dir)
        blobs = bytes_in(root / "blobs") + bytes_in(root / "incoming")
        if self.settings.database_url:
            with psycopg.connect(self.settings.database_url) as database:
                [(size,)] = database.execute("SELECT pg_database_size(current_database())")
        else:
            with closing(sqlite3.connect(root / "registry.db")) as file:
                pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                [(size,)] = file.execute(pages)
        return blobs + int(size)


@contextmanager
def registry(fixtures: Fixtures, setup: str = "serve", *options: object) -> Iterator[Running]:
    """`onnxgate serve` with its defaults and tokens on, on its own parts or on shared ones."""
    (folder := fixtures.new()).mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        shared = {}
        if setup != "serve":
            postgres = stack.enter_context(Postgres(durable=True))
            shared = shared_settings(folder, postgres, stack.enter_context(Redis(folder)))
        server = stack.enter_context(Server(folder, *options, **shared))
        token = server.client().create_token("benchmark", "admin").token
        settings = Settings(data_dir=server.data_dir, **{k: str(v) for k, v in shared.items()})
        yield Running(server, stack.enter_context(server.client(token)), token, settings)
