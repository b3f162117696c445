"""The fault drill: keep a registry busy, break it again and again, then audit what it holds.

    python -m tests.operations.drill --jobs 500 --faults 60 --seed 1 [--embedded]

The seed fixes the jobs and the order of the faults. The instant of each fault is the machine's.
"""

import argparse
import hashlib
import io
import json
import math
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from random import Random

import httpx
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError

from onnxgate.registry import Registry
from onnxgate.registry.maintenance.fsck import verify
from onnxgate.registry.maintenance.gc import collect
from onnxgate.settings import Settings
from tests.operations.deployments import LARGE_MODEL, Cluster, Embedded
from tests.support.servers import eventually

MODELS = ("ocr", "speech", "ranker")
BACKLOG = 8
PATIENCE = 300
#: Large enough for uploads to share it, so that `gc` has jobs to be careful of.
WEIGHT = np.random.default_rng(0).standard_normal((32, 32)).astype(np.float32)
FEED = np.linspace(-1, 1, 32, dtype=np.float32)[None]


@dataclass(frozen=True)
class Accepted:
    id: str
    model: str
    verdict: str
    digest: str | None


def model_file(label, *, valid):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]> drill (float[N,32] x) => (float[N,32] y) '
        "{ y = MatMul(x, weight) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT * (2 - valid), "weight"))
    model.doc_string = label
    return model.SerializeToString()


class Drill:
    def __init__(self, deployment, seed):
        self.deployment = deployment
        self.random = Random(seed)
        self.registry = Registry(Settings(**{k: str(v) for k, v in deployment.settings.items()}))
        self.http = httpx.Client(timeout=60)
        self.accepted = []
        self.figures = Counter()
        self.faults = Counter()
        self.over = threading.Event()

    def run(self, jobs, faults, deadline):
        self._lay_ground()
        kinds = self.deployment.FAULTS
        plan = [kinds[index % len(kinds)] for index in range(faults)]
        self.deployment.random.shuffle(plan)
        with ThreadPoolExecutor() as threads:
            helpers = [threads.submit(self._feed, jobs), threads.submit(self._tidy)]

            def reached(condition, what):
                eventually(lambda: condition() or any(h.done() for h in helpers), what, PATIENCE)

            try:
                for done, fault in enumerate(plan):
                    due = jobs * (done + 1) // faults - BACKLOG // 2
                    reached(lambda due=due: len(self.accepted) >= due, "jobs")
                    reached(getattr(self.deployment, fault), fault)
                    self.faults[fault] += 1
                    print(f"{done + 1} faults, {len(self.accepted)} jobs: {fault}", file=sys.stderr)
                    if time.monotonic() > deadline:
                        break
                else:
                    reached(lambda: len(self.accepted) >= jobs, "the last jobs")
            finally:
                self.over.set()
                self.deployment.recover()
            for helper in helpers:
                helper.result()
        with suppress(AssertionError):  # the result names the jobs that never ended
            eventually(lambda: self._backlog() == 0, seconds=PATIENCE)

    def _lay_ground(self):
        np.savez(goldens := io.BytesIO(), x=FEED, y=FEED @ WEIGHT)
        for model in MODELS:
            self._push(model, f"first-{model}", valid=True, goldens=goldens.getvalue())
        self._push(LARGE_MODEL, "large", valid=True, goldens=goldens.getvalue(), padding=8 * 2**20)
        eventually(lambda: self._backlog() == 0, "the first versions", PATIENCE)

    def _feed(self, jobs):
        for number in count():
            # After the last job it keeps one going, so that every fault has something to hit.
            while self._backlog() >= (BACKLOG if len(self.accepted) < jobs else 1):
                if self.over.wait(0.05):
                    return
            if self.over.is_set():
                return
            model, key = self.random.choice(MODELS), f"job-{number}"
            kind = self.random.choices(["valid", "faulty", "edit", "check"], [4, 3, 2, 1])[0]
            if kind == "edit":
                steps = [{"op": "rename", "names": {"y": f"y_{number}"}}]
                request = {"steps": steps, "publish": "staging", "allow_breaking": True}
                self._submit(model, "versions/1/edits", key, "passed", None, json=request)
            elif kind == "check":
                self._submit(model, "versions/1/checks", key, "passed", None, json={})
            else:
                self._push(model, key, valid=kind == "valid")

    def _push(self, model, key, *, valid, goldens=None, padding=0):
        content = model_file(key + " " * padding, valid=valid)
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        files = {"file": content} | ({"goldens": goldens} if goldens else {})
        verdict = "passed" if valid else "failed"
        self._submit(model, "versions?publish=production", key, verdict, digest, files=files)

    def _submit(self, model, route, key, verdict, digest, **body):
        headers = {"Idempotency-Key": key}
        answer = self._ask("POST", f"models/{model}/{route}", headers=headers, **body)
        assert answer.status_code == 202, answer.text
        self.accepted.append(Accepted(answer.json()["id"], model, verdict, digest))

    def _ask(self, method, route, **options):
        """Like a client behind a load balancer: an outage is tried again, and a 500 is not."""

        def answered():
            self.figures["requests"] += 1
            url = self.deployment.urls[self.figures["requests"] % len(self.deployment.urls)]
            with suppress(httpx.TransportError):
                answer = self.http.request(method, f"{url}/api/v1/{route}", **options)
                return answer if answer.status_code != 503 else None

        return eventually(answered, route, PATIENCE)

    def _tidy(self):
        """Meanwhile, delete the versions that failed and collect their blobs."""
        failed = """
            SELECT models.name, number FROM versions JOIN models ON models.id = versions.model_id
            JOIN reports ON reports.id = report_id
            WHERE verdict = 'failed' AND versions.deleted_at IS NULL
        """
        pause = 2
        while not self.over.wait(pause):
            started = time.thread_time()
            with suppress(SQLAlchemyError):
                for model, number in self._rows(failed):
                    answer = self._ask("DELETE", f"models/{model}/versions/{number}")
                    assert answer.status_code in (204, 404, 409), answer.text
                self.figures["objects_collected"] += collect(self.registry).objects
            # gc reads every version, and would take the cores from the jobs as they add up.
            pause = max(2, 20 * (time.thread_time() - started))

    def _backlog(self):
        try:
            [[active]] = self._rows(
                "SELECT count(*) FROM jobs WHERE state IN ('queued', 'running')"
            )
        except SQLAlchemyError:
            return BACKLOG - 1  # jobs keep coming while the database is down
        return active

    def _rows(self, query):
        with self.registry.database.autocommit.connect() as connection:
            return connection.execute(text(query)).all()

    def breaches(self):
        """Every broken promise, judged from the tables and from the served bytes."""
        rows = self._rows("""
            SELECT key, state, verdict, digest FROM jobs LEFT JOIN versions
            ON versions.model_id = jobs.model_id AND versions.number = jobs.version
        """)
        found = {key: rest for key, *rest in rows}
        for job in self.accepted:
            state, verdict, digest = found.pop(job.id, ("lost", None, None))
            if (state, verdict, digest) != ("done", job.verdict, job.digest or digest):
                yield f"{job} is {state}, with verdict {verdict} and digest {digest}"
        yield from (f"job {key} was never accepted, or was accepted twice" for key in found)

        reports = dict(self._rows("SELECT job_id, count(*) FROM reports GROUP BY job_id"))
        made = Counter(
            json.loads(details)["job"]
            for [details] in self._rows(
                "SELECT CAST(details AS TEXT) FROM events WHERE kind = 'version.created'"
            )
        )
        for job in self.accepted:
            if reports.get(job.id) != 1 or made[job.id] > 1:
                yield f"{job} has {reports.get(job.id)} reports and {made[job.id]} versions"
        twice = "SELECT report_id FROM alias_moves GROUP BY report_id, alias HAVING count(*) > 1"
        yield from (f"report {report} was published twice" for [report] in self._rows(twice))
        yield from self._served_faults()

        if "objects_collected" not in self.figures:
            yield "gc never ran to its end"
        if not (result := verify(self.registry)).clean:
            yield f"fsck: {result}"
        for process in self.deployment.processes:
            lines = process.log.read_text().splitlines()
            yield from (f"{process.log}: {line[:200]}" for line in lines if _is_our_error(line))
            if process.popen.poll() is not None:
                yield f"{process.log}: the process ended by itself"

    def _served_faults(self):
        """Run whatever an alias ever served, without onnxruntime or the gate."""
        served = """
            SELECT DISTINCT models.name, version FROM alias_moves
            JOIN models ON models.id = alias_moves.model_id
        """
        for model, number in self._rows(served):
            answer = self._ask("GET", f"models/{model}/versions/{number}/files/model.onnx")
            [output] = ReferenceEvaluator(answer.raise_for_status().content).run(None, {"x": FEED})
            self.figures["published_versions_run"] += 1
            if not np.allclose(output, FEED @ WEIGHT, atol=1e-5):
                yield f"{model}:{number} was published, and is wrong"

    def summary(self):
        [(again, most)] = self._rows(
            "SELECT sum(CASE WHEN attempt > 1 THEN 1 ELSE 0 END), max(attempt) FROM jobs"
        )
        return {
            "breaches": list(self.breaches()),
            "jobs": len(self.accepted),
            "faults": dict(self.faults),
            "jobs_started_again": again,
            "most_attempts": most,
            **self.figures,
        }


def _is_our_error(line):
    return '"level": "error", "logger": "onnxgate' in line


def drill(folder, *, jobs, faults, seed, embedded, minutes=math.inf):
    started = time.monotonic()
    with ExitStack() as stack:
        deployment = (Embedded if embedded else Cluster)(stack, folder, Random(seed))
        exercise = Drill(deployment, seed)
        stack.callback(exercise.registry.database.engine.dispose)
        stack.callback(exercise.http.close)
        exercise.run(jobs, faults, deadline=started + 60 * minutes)
        return exercise.summary() | {"seconds": round(time.monotonic() - started)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=500, help="at least this many")
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--embedded", action="store_true", help="`onnxgate serve`, on SQLite")
    parser.add_argument("--minutes", type=float, default=math.inf, help="then stop, and audit")
    folder = Path(tempfile.mkdtemp(prefix="onnxgate-drill-"))
    summary = drill(folder, **vars(parser.parse_args()))
    print(json.dumps(summary | {"logs": str(folder)}, indent=2))
    return 1 if summary["breaches"] else 0


if __name__ == "__main__":
    sys.exit(main())
