"""Download a published version as an archive of a model repository."""

import os
from pathlib import Path

import httpx

from onnxgate.client.connection import Connection, raise_for_problem, version_path
from onnxgate.domain.errors import Unavailable, cause_of
from onnxgate.domain.formats.layouts import Layout, LayoutOptions


def download_bundle(
    connection: Connection,
    model: str,
    ref: int | str,
    layout: Layout,
    options: LayoutOptions,
    target: Path,
) -> Path:
    path = version_path(model, ref, "bundles", f"{layout}.tar.gz")
    params = options.model_dump(exclude_defaults=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".onnxgate-{os.urandom(6).hex()}.part")
    try:
        with (
            connection.http.stream("GET", path, params=params) as response,
            partial.open("wb") as output,
        ):
            raise_for_problem(response)
            connection.report_progress(f"Downloading {target.name}")
            output.writelines(response.iter_bytes())
        return partial.replace(target)
    except (httpx.RemoteProtocolError, httpx.ReadError) as error:
        raise Unavailable(
            "download_interrupted",
            f"The download of the bundle stopped ({cause_of(error)}). If that happens again, a "
            "stored file may be damaged: run `onnxgate fsck` on the server.",
        ) from error
    except httpx.TransportError as error:
        raise connection.unreachable(error) from error
    finally:
        partial.unlink(missing_ok=True)
