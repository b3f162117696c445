"""Make docs/screenshot.png from a fresh server: `python -m tools.screenshot`."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from onnxgate.domain.jobs import JobView
from tests.service.web.browser import BrowserTab, chromium
from tests.support.real_models import REAL_MODELS
from tests.support.servers import Server

TARGET = Path(__file__).resolve().parents[1] / "docs" / "screenshot.png"
MODEL = "text-orientation"
POLICY = {
    "tolerances": {"*": {"atol": 0.02}},
    "checks": {"latency": {"max_ms": 250}},
    "approvals": {"production": 1},
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch)) as server:
        token = make_history(server, Path(scratch))
        with chromium() as browser:
            size = {"width": 1240, "height": 1164}
            page = BrowserTab(browser, server.url, viewport=size, device_scale_factor=1.2).sign_in(
                token
            )
            page.goto(f"/models/{MODEL}")
            page.screenshot(path=TARGET)


def make_history(server: Server, folder: Path) -> str:
    """Take a real model through edits, a failure and a rollback. Returns the reviewer's token."""
    admin = server.client(server.client().create_token("admin", "admin").token)
    token = admin.create_token("reviewer", "approver").token
    reviewer = server.client(token)
    pipeline = server.client(admin.create_token("pipeline", "writer").token)
    source = REAL_MODELS["ocr_classifier"].path()

    def release(job: JobView, comment: str) -> None:
        assert job.publication.state == "awaiting_approval", job
        reviewer.approve(MODEL, job.version, comment)

    def edit(parent: int, op: str, publish: str | None = None) -> JobView:
        return pipeline.edit(MODEL, parent, [{"op": op}], publish=publish)

    admin.set_policy(MODEL, POLICY)
    admin.update_model(MODEL, description="Tells whether a line of text is upside down.")
    names = {"x": "image", "save_infer_model/scale_0.tmp_1": "probabilities"}
    first = pipeline.push(
        MODEL, source, goldens=write_stripe_cases(folder), rename=names, publish="production"
    )
    release(first, "The first release.")
    release(edit(2, "to_float16", "production"), "Half the size.")
    reviewer.rollback(MODEL, "production")
    pipeline.push(MODEL, with_scaled_weights(source, folder), description="Nightly export")
    release(edit(2, "simplify", "production"), "The same outputs from fewer nodes.")
    edit(5, "to_float16", "staging")
    return token


def write_stripe_cases(folder: Path) -> Path:
    cases = folder / "cases"
    cases.mkdir()
    rows, columns = np.mgrid[:48, :192]
    for number in range(1, 13):
        image = np.sin(columns / number + rows / (13 - number)).astype(np.float32)
        np.savez(cases / f"stripes-{number}.npz", x=np.broadcast_to(image, (1, 3, 48, 192)))
    return cases


def with_scaled_weights(source: Path, folder: Path) -> Path:
    """The model with one layer's weights scaled, as a faulty export might leave it."""
    model = onnx.load(source)
    tensors = [each.t for node in model.graph.node for each in node.attribute if each.t.dims]
    tensor = max([*tensors, *model.graph.initializer], key=lambda each: np.prod(each.dims))
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * 2, tensor.name))
    onnx.save(model, path := folder / "nightly.onnx")
    return path


if __name__ == "__main__":
    main()
