#!/usr/bin/env bash
# Usage: deploy/prepare-wheels.sh SYSTEM FOLDER [MACHINE]
#
# Fills a new FOLDER with this checkout's software and all that it needs, for install.sh --wheels.
# SYSTEM is 6 or 7 for that JetPack, or pi for Raspberry Pi OS Trixie. Runs on any computer that has
# pip and a network. MACHINE is aarch64 unless you are testing the installer on a desktop.
set -euo pipefail
deploy=$(dirname "$(realpath "$0")")
# shellcheck source=deploy/common.sh
source "$deploy/common.sh"

case ${1-} in
-h | --help) usage && exit ;;
6 | 6.*) system=jetpack-6 python=3.10 glibc=35 ;;
7 | 7.*) system=jetpack-7 python=3.12 glibc=39 ;;
pi) system=raspberry-pi python=3.13 glibc=41 ;;
*) fail "'${1-}'" "is not a supported system" "Give 6, 7 or pi, then a folder" ;;
esac
folder=${2-} machine=${3:-aarch64}
[[ -n $folder ]] || fail "$0" "needs a folder to fill" "See $0 --help"
folder=$(realpath -m -- "$folder")
[[ ! -e $folder ]] || fail "$folder" "already exists" "Remove it, or name a new folder"
python3 -m pip --version &>/dev/null || fail python3 "has no pip" "Run: sudo apt install python3-pip"

mkdir -p "$(dirname "$folder")"
draft=$(mktemp -d "$folder.XXXXXX")
builder=$(mktemp -d)
trap 'rm -rf "$draft" "$builder"' EXIT

pins=$deploy/requirements/$system.txt
compiled='^(hnswlib|pycuda)=='
platforms=(--platform "manylinux2014_$machine")
for ((minor = glibc; minor >= 17; minor--)); do
    platforms+=(--platform "manylinux_2_${minor}_$machine")
done

runner=(python3 -m pip)
pip() {
    "${runner[@]}" --quiet --disable-pip-version-check "$@" ||
        fail "pip $1" "failed, as it says above" "Check the network and try again"
}

mapfile -t wheels < <(grep -Ev "^#|$compiled" "$pins")
mapfile -t sources < <(grep -E "$compiled" "$pins")
pip download --no-deps --dest "$draft" --only-binary :all: --python-version "$python" \
    "${platforms[@]}" "${wheels[@]}"
# Ubuntu 22.04's own pip lets the system's packages into builds, so the pinned one does these.
python3 -m venv --without-pip "$builder"
runner=("$builder/bin/python" "$(echo "$draft"/pip-*.whl)/pip")
pip download --no-deps --dest "$draft" --no-binary hnswlib,pycuda "${sources[@]}"
pip wheel --no-deps --wheel-dir "$draft" "$deploy/.."

echo "Python $python on $machine" >"$draft/target"
(cd "$draft" && LC_ALL=C && sha256sum target ./*.whl ./*.tar.gz >SHA256SUMS)
chmod 755 "$draft"
mv -T "$draft" "$folder"
echo "Wrote $folder: $(du -sh "$folder" | cut -f1), for $system on $machine."
