#!/usr/bin/env bash
# Pins what the installer puts on each system, from pyproject.toml. Needs uv, which unlike pip
# resolves for another platform's Python. OpenCV and TensorRT stay the system's.
set -euo pipefail
cd "$(dirname "$0")"

# pin NAME PYTHON GLIBC [ARGUMENT...]
pin() {
    uv pip compile --quiet ../../pyproject.toml tools.in "${@:4}" \
        --python-version "$2" --python-platform "aarch64-manylinux_$3" \
        --only-binary :all: --no-binary hnswlib --no-binary pycuda \
        --no-emit-package opencv-python-headless --no-annotate \
        --custom-compile-command deploy/requirements/update.sh --output-file "$1.txt"
}

pin jetpack-6 3.10 2_35 jetson.in --extra jetson
pin jetpack-7 3.12 2_39 jetson.in --extra jetson
pin raspberry-pi 3.13 2_40
