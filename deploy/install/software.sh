# shellcheck shell=bash disable=SC2154
# Part of install.sh, whose variables it shares: the virtual environment.

choose_wheels() {
    local target
    # Python's own architecture, since a 32-bit system may run on a 64-bit kernel.
    target=$(in_target python3 -c 'import sys
print("Python %d.%d on" % sys.version_info[:2], sys.implementation._multiarch.split("-")[0])')
    if [[ -z $wheels ]]; then
        wheels=$root$staging/downloaded
        case "$board, $target" in
        "jetson, Python 3.10 "*) "$deploy/prepare-wheels.sh" 6 "$wheels" "${target##* }" ;;
        "jetson, Python 3.12 "*) "$deploy/prepare-wheels.sh" 7 "$wheels" "${target##* }" ;;
        "pi, Python 3.13 on "*64) "$deploy/prepare-wheels.sh" pi "$wheels" "${target##* }" ;;
        jetson*) fail "${root:-this system}" "has $target" "Install JetPack 6.1 or later" ;;
        *) fail "${root:-this system}" "has $target" "Install the 64-bit Raspberry Pi OS Trixie" ;;
        esac
    fi
    # Only what the checksums list is installed, so a stray wheel cannot hide the system's OpenCV.
    mkdir "$root$staging/wheels"
    (
        cd "$wheels" && sha256sum --check --status --strict SHA256SUMS &&
            cut -c67- SHA256SUMS | xargs -d '\n' cp -t "$root$staging/wheels"
    ) || fail "$wheels" "is damaged or could not be copied" "Check the disk, and copy it again"
    [[ $(<"$wheels/target") == "$target" ]] ||
        fail "$wheels" "is for $(<"$wheels/target"), not $target" "Prepare it for this system"
}

install_software() {
    if [[ -z $wheels && -n $before ]]; then
        [[ -d $root$prefix/$before/packed ]] ||
            fail "$root$prefix" "has software too old to keep the board's edits" \
                "Update it in this install, with --wheels"
        software=$(basename "$(readlink "$root$prefix/$before/software")")
        return
    fi
    choose_wheels
    software=$(sha256sum <"$wheels/SHA256SUMS" | cut -c-12)
    local folder=$prefix/software/$software
    [[ ! -f $root$folder/complete ]] || return 0
    echo "Installing the software. Compiling parts of it takes minutes..."
    rm -rf "$root$folder"
    cp "$deploy/build-environment.sh" "$root$staging"
    in_target bash "$staging/build-environment.sh" "$staging/wheels" "$folder" ||
        fail "$wheels" "could not be installed, as pip says above" "Check the disk and the toolkit"
    sync -f "$root$prefix"
    touch "$root$folder/complete"
}
