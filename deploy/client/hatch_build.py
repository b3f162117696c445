"""Take the client's parts of the package from the repository's own source."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SourceHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if Path(self.root, "PKG-INFO").exists():
            return  # an sdist, which has its own copy
        package = Path(self.root).parents[1] / "service" / "onnxgate"
        for part in self.config["parts"]:
            build_data["force_include"][str(package / part)] = f"onnxgate/{part}"
