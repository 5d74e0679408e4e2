"""maturin as a build backend, after a step that builds the `offsight` command.

The command and the extension module then share their target folder. maturin alone makes the same wheel, for which
`build.rs` compiles the crates a second time.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from typing import Any

import maturin

build_sdist = maturin.build_sdist
get_requires_for_build_sdist = maturin.get_requires_for_build_sdist
get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel


def cargo_arguments(maturin_arguments: list[str]) -> list[str]:
    """Those of the user's arguments that decide what cargo compiles, and where."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--features", "-F")
    parser.add_argument("--jobs", "-j")
    parser.add_argument("--target")
    parser.add_argument("--target-dir")
    given, others = parser.parse_known_args(maturin_arguments)
    valued = [f"--{name.replace('_', '-')}={value}" for name, value in vars(given).items() if value]
    return valued + [flag for flag in others if flag in ("--offline", "--frozen")]


def build_command(settings: Mapping[str, Any] | None) -> None:
    # Without Rust, maturin installs one that only it can find.
    if not shutil.which("cargo"):
        return
    # Naming both packages gives each dependency the features that the module's build will ask for.
    cargo = ["cargo", "build", "--locked", "--package=offsight", "--package=offsight-python", "--bin=offsight"]
    cargo += ["--message-format=json-render-diagnostics", *cargo_arguments(maturin.get_maturin_pep517_args(settings))]
    messages = subprocess.run(cargo, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    [command] = filter(None, (json.loads(line).get("executable") for line in messages))
    os.environ["OFFSIGHT_BUILT_COMMAND"] = command


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    build_command(config_settings)
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
