"""Puts the API's messages into the wheel, from the repository's own .proto files.

If MILLRACE_WHEEL_PROGRAMS names a folder, as `./dev wheel` has it, that becomes millrace/bin.
"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Contents(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        protos = Path(self.root).parent / "proto"
        outputs = [f"--{kind}_out={self.folder.name}" for kind in ("python", "pyi")]
        files = [f"millrace/v1/{name}.proto" for name in ("job", "job_service", "score_service")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}"]
        subprocess.run([*protoc, *outputs, *files], check=True)
        package = Path(self.folder.name, "millrace", "v1")
        (package / "__init__.py").touch()
        build_data["force_include"][str(package)] = "millrace/v1"
        if programs := os.environ.get("MILLRACE_WHEEL_PROGRAMS"):
            build_data["force_include"][programs] = "millrace/bin"
            build_data["pure_python"] = False
            # environment.yml builds for that glibc, and nothing here is built for one Python.
            build_data["tag"] = f"py3-none-manylinux_2_28_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
