"""Run the engine in a child with limits on memory and time, an empty folder and no credentials."""

from onnxgate_workers.sandbox.launcher import Interrupted, Sandbox, SandboxFailure

__all__ = ["Interrupted", "Sandbox", "SandboxFailure"]
