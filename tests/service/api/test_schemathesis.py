"""Generated requests get no 5xx, and no answer outside the OpenAPI description."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.servers import Server

EXAMPLES = os.environ.get("ONNXGATE_TEST_EXAMPLES", "6")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
CHECKS += ",response_headers_conformance,response_schema_conformance"
#: Real names, so that requests get past the look-up. Left alone, nearly all would end in 404.
CONFIG = """
[parameters]
"path.model" = "m"
"path.ref" = "2"
"path.other" = "1"
"path.alias" = "production"
"path.revision" = "1"
"path.path" = "model.onnx"
"path.layout" = "triton"
"path.job" = "{job}"
"query.wait" = 0
"""


def test_schemathesis_finds_nothing(tmp_path, samples):
    # No public address is allowed, so that a generated webhook cannot send anything anywhere.
    with Server(
        tmp_path, "--processes", 1, "--workers", 1, allowed_destinations="none.invalid"
    ) as server:
        token = server.client().create_token("operator", "admin").token
        job = server.client(token).push(
            "m", samples.model(), goldens=samples.goldens, standardize=True, publish="production"
        )
        (tmp_path / "schemathesis.toml").write_text(CONFIG.replace("{job}", job.id))
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"{server.url}/openapi.json", "-H", f"Authorization: Bearer {token}"]
        command += ["--checks", CHECKS, "--phases", "fuzzing", "--max-examples", EXAMPLES]
        command += ["--seed", "1", "--suppress-health-check", "all", "--no-color"]

        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-8000:] + server.log.read_text()[-4000:]
    assert " generated" in done.stdout
