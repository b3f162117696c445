"""No container runs here. The files are read by their own tools, and their commands are run."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml
from pydantic import ByteSize, TypeAdapter

from onnxgate import Client, __version__
from onnxgate.settings import PREFIX, Settings
from tests.support import ROOT
from tests.support.servers import Process, answers, environment, eventually, free_port, tool
from tests.support.storage import pulled

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_SETTINGS = dict(re.findall(r"(ONNXGATE_\w+)=(\S+)", DOCKERFILE))
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.M)[1])


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def services():
    command = ["-f", DEPLOY / "compose.yaml", "--profile", "setup", "config", "--format", "json"]
    env = environment() | {"POSTGRES_PASSWORD": "secret"}
    return json.loads(output(tool("docker-compose"), *command, env=env))["services"]


@pytest.fixture(scope="module")
def manifests():
    return list(yaml.safe_load_all(output(tool("kubectl"), "kustomize", DEPLOY / "kubernetes")))


class Host:
    """Runs a container's command as a local process, with local folders and a loopback port."""

    def __init__(self, stack, folder, addresses):
        self._stack, self._folder, self._addresses = stack, folder, addresses
        self._port = free_port()
        self.keys = folder / "keys"
        self.keys.mkdir()
        self.url = f"http://127.0.0.1:{self._port}"

    def run(self, name, command, settings):
        return output(*self._words(name, command), env=self._environment(name, settings))

    def start(self, name, command, settings):
        log, env = self._folder / f"{name}.log", self._environment(name, settings)
        return self._stack.enter_context(Process(self._words(name, command), log, env=env))

    def passes(self, name, probe):
        env = self._environment(name, {})
        return (
            subprocess.run(self._words(name, probe), env=env, capture_output=True).returncode == 0
        )

    def _words(self, name, words):
        local = {"0.0.0.0": "127.0.0.1", "8420": str(self._port), "$$": "$"}
        local |= {"/data": str(self._folder / name), "/files": str(self._folder / "files")}
        local |= {"/keys": str(self.keys)}
        pattern = "|".join(map(re.escape, local))
        return [re.sub(pattern, lambda found: local[found[0]], word) for word in words]

    def _environment(self, name, settings):
        known = {f"{PREFIX}{field}".upper() for field in Settings.model_fields}
        settings = IMAGE_SETTINGS | settings
        assert {key for key in settings if key.startswith(PREFIX)} <= known
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        local = dict(zip(settings, self._words(name, settings.values()), strict=True))
        return environment() | local | self._addresses | {"PATH": path}


@pytest.fixture
def host(tmp_path, postgres, redis):
    addresses = {"ONNXGATE_DATABASE_URL": postgres.new_database(), "ONNXGATE_BROKER_URL": redis.url}
    with ExitStack() as stack:
        yield Host(stack, tmp_path, addresses)


def publishes_for(host, token, samples, folder):
    with Client(host.url, token) as client:
        job = client.push("ocr", file := samples.model(), goldens=samples.goldens, publish="live")
        assert job.publication.state == "published"
        assert pulled(client, "ocr", "live", folder) == file.read_bytes()
        client.pull("ocr", "live", folder / "signed", evidence=True)
        public = folder / "public.pem"
        output("openssl", "pkey", "-in", host.keys / "signing-key.pem", "-pubout", "-out", public)
        assert client.verify(folder / "signed", public_key=public)


def test_the_dockerfile_is_well_formed_and_leaves_root():
    output(tool("hadolint"), DEPLOY / "Dockerfile")

    assert int(re.findall(r"^USER (.*)", DOCKERFILE, re.M)[-1]) > 0
    copied = [line.split()[1:-1] for line in re.findall(r"^COPY [^-].*", DOCKERFILE, re.M)]
    let_in = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M)
    assert sorted(source for sources in copied for source in sources) == sorted(let_in)
    assert all((ROOT / source).exists() for source in let_in)


def test_the_compose_files_commands_make_a_working_registry(services, host, samples, tmp_path):
    def of(name):
        return name, [*ENTRYPOINT, *services[name]["command"]], services[name]["environment"]

    host.run(*of("migrate"))
    token = host.run(*of("first-token")).strip()
    probes = {name: services[name]["healthcheck"]["test"][1:] for name in ("api", "worker")}
    assert not any(host.passes(*probe) for probe in probes.items())
    processes = {name: host.start(*of(name)) for name in probes}
    for name, process in processes.items():
        process.until(lambda name=name: host.passes(name, probes[name]), name)

    publishes_for(host, token, samples, tmp_path)

    assert [process.stop() for process in processes.values()] == [0, 0]
    assert services["api"]["image"] == f"onnxgate:{__version__}"


def pods_of(manifests):
    return {
        each["metadata"]["name"]: each["spec"].get("jobTemplate", each)["spec"]["template"]["spec"]
        for each in manifests
        if each["kind"] in ("Deployment", "Job", "CronJob")
    }


def test_the_manifests_fit_the_schemas_and_their_own_settings(manifests):
    validate = pytest.importorskip("kubernetes_validate").validate
    [settings] = (each["data"] for each in manifests if each["kind"] == "ConfigMap")
    size = TypeAdapter(ByteSize).validate_python

    for manifest in manifests:
        validate(manifest, "1.33", strict=True)

    pods = pods_of(manifests)
    for pod in pods.values():
        assert pod["securityContext"]["runAsUser"] == int(re.search(r"USER (\d+)", DOCKERFILE)[1])
        assert pod["containers"][0]["image"].endswith(f":{__version__}")
    for name in ("onnxgate-api", "onnxgate-worker"):
        assert pods[name]["terminationGracePeriodSeconds"] > int(settings["ONNXGATE_DRAIN_SECONDS"])
    limit = pods["onnxgate-worker"]["containers"][0]["resources"]["limits"]["memory"]
    assert size(f"{limit}B") > size(settings["ONNXGATE_JOB_MEMORY_BYTES"])


def test_the_manifests_commands_make_a_working_registry(manifests, host, relay, samples, tmp_path):
    [settings] = (each["data"] for each in manifests if each["kind"] == "ConfigMap")
    pods = pods_of(manifests)
    boxes = {
        box["name"]: box
        for pod in pods.values()
        for box in pod["containers"] + pod.get("initContainers", [])
    }

    def of(name):
        box = boxes[name]
        own = {variable["name"]: variable["value"] for variable in box.get("env", ())}
        return name, box.get("command", ENTRYPOINT) + box.get("args", []), settings | own

    [make_key] = re.findall("^openssl .*", (ROOT / "docs/deployment.md").read_text(), re.M)
    output(*make_key.split(), cwd=host.keys)
    host.run(*of("migrate"))
    waiting, worker = host.start(*of("await-token")), host.start(*of("worker"))
    waiting.until(lambda: "No token yet" in waiting.log.read_text(), "the first look")
    create = [*ENTRYPOINT, "token", "create", "operator", "--role", "admin"]
    token = host.run("worker", create, settings).strip()
    assert waiting.popen.wait(90) == 0
    api = host.start(*of("api"))
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        url = host.url + boxes["api"][probe]["httpGet"]["path"]
        api.until(lambda url=url: answers(url), probe)

    publishes_for(host, token, samples, tmp_path)

    eventually(lambda: host.passes("worker", boxes["worker"]["livenessProbe"]["exec"]["command"]))
    assert httpx.get(f"{host.url}/readyz").json()["status"] == "ok"
    assert "Freed 0 bytes" in host.run(*of("gc"))
    assert [api.stop(), worker.stop()] == [0, 0]
