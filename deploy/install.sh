#!/usr/bin/env bash
# Usage: sudo deploy/install.sh MISSION [--wheels FOLDER] [--root FOLDER] [--cpu] [--prefer SIDE]
#
# Installs a mission from `onloc-edge bundle`, the software and the service. The mission before it
# keeps running unless the new one passes its checks, builds its engine and starts. Edits made on
# the board are kept. If the mission disagrees with one, this shows the difference and stops.
#
#   --wheels FOLDER  The software, from prepare-wheels.sh. Without it the installed software stays,
#                    and a first install downloads its own.
#   --root FOLDER    Install into an L4T root file system before flashing, not into this system.
#   --cpu            Run the ONNX model on the CPU, and build no TensorRT plan.
#   --prefer SIDE    Settle the differences that were shown: board or mission.
set -euo pipefail
umask 022
deploy=$(dirname "$(realpath "$0")")
# shellcheck source=deploy/common.sh
source "$deploy/common.sh"

# Paths as the target sees them. From here they have $root in front.
readonly prefix=/opt/onloc-edge
readonly staging=$prefix/staging
# Long enough to open the camera and the link, and for the watchdog to bite.
readonly settle_s=10

mission="" wheels="" root="" cpu=false prefer=""
software="" release="" before="" stage=preparing

parse_arguments() {
    while (($#)); do
        case $1 in
        -h | --help) usage && exit ;;
        --wheels) need_value "$@" && wheels=$2 && shift ;;
        --root) need_value "$@" && root=$2 && shift ;;
        --cpu) cpu=true ;;
        --prefer) need_value "$@" && prefer=$2 && shift ;;
        -*) fail "$1" "is not an option" "See $0 --help" ;;
        *)
            [[ -z $mission ]] || fail "$1" "is a second mission" "Name one"
            mission=$1
            ;;
        esac
        shift
    done
    [[ -n $mission ]] || fail "$0" "needs a mission" "See $0 --help"
    [[ $prefer =~ ^(board|mission|)$ ]] || fail "$prefer" "is not a side" "Prefer board or mission"
    [[ -f $mission ]] || fail "$mission" "no such file" "Pack one with \`onloc-edge bundle\`"
    [[ -z $wheels || -f $wheels/SHA256SUMS ]] ||
        fail "$wheels" "is not a folder of prepared wheels" "Make one with prepare-wheels.sh"
    [[ -f $root/etc/nv_tegra_release ]] ||
        fail "${root:-this system}" "is not Jetson Linux (no /etc/nv_tegra_release)" \
            "Run this on the board, or give --root Linux_for_Tegra/rootfs after apply_binaries.sh"
    root=$(realpath -- "${root:-/}")
    root=${root%/}
}

in_target() {
    local clean=(env -i --chdir=/ LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin)
    if [[ -n $root ]]; then chroot "$root" "${clean[@]}" "$@"; else "${clean[@]}" "$@"; fi
}

is_booted() {
    [[ -d $root/run/systemd/system ]]
}

# In a mount namespace of our own, so that nothing stays mounted in an image, however this ends.
mount_kernel_folders() {
    [[ -n $root ]] || return 0
    [[ -n ${ONLOC_UNSHARED-} ]] || ONLOC_UNSHARED=1 exec unshare --mount "$0" "$@"
    for folder in dev proc sys; do mount --rbind "/$folder" "$root/$folder"; done
}

check_target() {
    in_target true 2>/dev/null ||
        fail "$root" "holds programs that do not run here" "Run: sudo apt install qemu-user-static"
    # Nothing is imported: TensorRT cannot be, until the board has booted.
    local missing
    missing=$(in_target python3 -c '
import importlib.util, os, shutil, sysconfig
found = {
    "OpenCV": importlib.util.find_spec("cv2"),
    "TensorRT": importlib.util.find_spec("tensorrt"),
    "nvcc": shutil.which("nvcc", path="/usr/local/cuda/bin"),
    "g++": shutil.which("g++"),
    "Python.h": os.path.exists(sysconfig.get_config_var("INCLUDEPY") + "/Python.h"),
}
print(", ".join(name for name in found if not found[name]))')
    [[ -z $missing ]] || fail "${root:-this system}" "lacks $missing" \
        "Run there: sudo apt install nvidia-jetpack g++ python3-dev"
}

choose_wheels() {
    local target
    target=$(in_target python3 -c \
        'import platform, sys; print("Python %d.%d on" % sys.version_info[:2], platform.machine())')
    if [[ -z $wheels ]]; then
        wheels=$root$staging/downloaded
        case $target in
        "Python 3.10 "*) "$deploy/prepare-wheels.sh" 6 "$wheels" "${target##* }" ;;
        "Python 3.12 "*) "$deploy/prepare-wheels.sh" 7 "$wheels" "${target##* }" ;;
        *) fail "${root:-this system}" "has $target" "Install JetPack 6.1 or later" ;;
        esac
    fi
    # Only what the checksums list is installed, so a stray wheel cannot hide the system's OpenCV.
    mkdir "$root$staging/wheels"
    (
        cd "$wheels" && sha256sum --check --status --strict SHA256SUMS &&
            cut -c67- SHA256SUMS | xargs -d '\n' cp -t "$root$staging/wheels"
    ) || fail "$wheels" "is damaged or could not be copied" "Check the disk, and copy it again"
    [[ $(<"$wheels/target") == "$target" ]] ||
        fail "$wheels" "is for $(<"$wheels/target"), not $target" "Prepare it for this JetPack"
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
    echo "Installing the software. Compiling pycuda and hnswlib takes minutes..."
    rm -rf "$root$folder"
    cp "$deploy/build-environment.sh" "$root$staging"
    in_target bash "$staging/build-environment.sh" "$staging/wheels" "$folder" ||
        fail "$wheels" "could not be installed, as pip says above" "Check the disk and the toolkit"
    sync -f "$root$prefix"
    touch "$root$folder/complete"
}

# checksums RELEASE
checksums() {
    (cd "$root$prefix/$1/mission" && sha256sum area.bin camera.yaml model.onnx onloc.yaml)
}

# An edited unit cannot be merged, and may hold a password, so it is only named.
check_units() {
    local unit name installed
    for unit in "$root$prefix/$before"/systemd/{*.service,journald.conf}; do
        name=${unit##*/}
        installed=$root/etc/systemd/system/$name
        if [[ $name == journald.conf ]]; then installed=$root/etc/systemd/journald@onloc-edge.conf; fi
        [[ ! -e $installed ]] || cmp -s "$unit" "$installed" ||
            fail "$installed" "was edited, and differs from $unit" \
                "Move the edit to $installed.d/local.conf, then install with --prefer mission"
    done
}

carry_edits() {
    local old=$prefix/$before new=$prefix/$release path
    grep -v '^ONLOC_ENGINE=' "$root$old/environment" >>"$root$new/environment" || true
    # Files that were added, such as a key or a second lens file.
    while IFS= read -r -d '' path; do
        [[ -e $root$new/mission/${path##*/} ]] || cp -a "$path" "$root$new/mission"
    done < <(find "$root$old/mission" -mindepth 1 -maxdepth 1 -print0)
    checksums "$before" 2>/dev/null | cmp -s - "$root$old/packed/SHA256SUMS" ||
        in_target "$new/software/bin/onloc-edge" carry-edits \
            "$old/packed" "$old/mission" "$new/mission" ${prefer:+--prefer "$prefer"}
}

# A release is a mission, a record of how it was packed, its units, a link to its software, and
# the plan that the board builds.
prepare_release() {
    local number=1 engine=engine/model.plan
    while [[ -e $root$prefix/releases/$number ]]; do ((number++)); done
    release=releases/$number
    local folder=$prefix/$release
    mkdir "$root$folder"
    ln -s "../../software/$software" "$root$folder/software"
    cp -R "$deploy/systemd" "$root$folder/systemd"
    if $cpu; then engine=mission/model.onnx; fi
    echo "ONLOC_ENGINE=$prefix/current/$engine" >"$root$folder/environment"

    local copy=$staging/mission/${mission##*/}
    install -D -- "$mission" "$root$copy"
    in_target "$folder/software/bin/onloc-edge" unpack "$copy" "$folder/mission"
    mkdir "$root$folder/packed"
    cp "$root$folder"/mission/*.yaml "$root$folder/packed"
    checksums "$release" >"$root$folder/packed/SHA256SUMS"
    if [[ -n $before ]]; then carry_edits; fi
    install -D -m 644 "$deploy/systemd/sysusers.conf" "$root/etc/sysusers.d/onloc-edge.conf"
    in_target systemd-sysusers onloc-edge.conf
    in_target install -d -o onloc -g onloc /var/lib/onloc-edge
    if ! $cpu; then
        # The last plan may still serve, and otherwise its timings shorten the build.
        if [[ -n $before && -d $root$prefix/$before/engine ]]; then
            cp -a "$root$prefix/$before/engine" "$root$folder/engine"
        fi
        in_target install -d -o onloc -g onloc "$folder/engine"
    fi
}

is_installed_already() {
    [[ -n $before ]] && diff -rq --no-dereference "$root$prefix/"{"$before","$release"} >/dev/null
}

build_engine() {
    local folder=$prefix/$release
    in_target runuser -u onloc -- "$folder/software/bin/onloc-edge" build-engine \
        "$folder/mission/model.onnx" --out "$folder/engine/model.plan"
}

# link TARGET NAME, in one rename: a power cut leaves the old link or the new one.
link() {
    ln -sfn "$1" "$2.new"
    mv -T "$2.new" "$2"
}

activate() {
    local units=$root$prefix/$1/systemd system=$root/etc/systemd/system
    mkdir -p "$system/multi-user.target.wants" "$root/usr/local/bin"
    install -m 644 "$units"/*.service "$system"
    install -m 644 "$units/journald.conf" "$root/etc/systemd/journald@onloc-edge.conf"
    link ../onloc-edge.service "$system/multi-user.target.wants/onloc-edge.service"
    link "../../..$prefix/current/software/bin/onloc-edge" "$root/usr/local/bin/onloc-edge"
    link "..$prefix/current/mission" "$root/etc/onloc-edge"
    sync -f "$root$prefix"
    link "$1" "$root$prefix/current"
    sync -f "$root$prefix"
    if is_booted; then in_target systemctl daemon-reload; fi
}

restart_and_watch() {
    in_target systemctl restart onloc-edge || return
    local started
    started=$(in_target systemctl show --value --property InvocationID onloc-edge)
    in_target sleep "$settle_s"
    in_target systemctl --quiet is-active onloc-edge &&
        [[ $(in_target systemctl show --value --property InvocationID onloc-edge) == "$started" ]]
}

# Keeps the running release, the one before it, and the software of both.
prune() {
    local path in_use
    for path in "$root$prefix"/releases/*; do
        [[ $path -ef $root$prefix/current || $path -ef $root$prefix/previous ]] || rm -rf "$path"
    done
    in_use=$(realpath "$root$prefix"/releases/*/software)
    for path in "$root$prefix"/software/*; do
        grep -qxF "$(realpath "$path")" <<<"$in_use" || rm -rf "$path"
    done
}

# Runs however the script ends, a dropped SSH connection included.
clean_up() {
    set +e
    trap '' HUP INT PIPE TERM
    if [[ $stage == on_trial ]]; then
        activate "$before"
        in_target systemctl restart onloc-edge
    fi
    if [[ $stage != kept && -n $release ]]; then rm -rf "$root$prefix/${release:?}"; fi
    rm -rf "$root$staging"
    if [[ $stage != kept && -n $before ]]; then echo "The previous mission stays in place." >&2; fi
}

keep() {
    stage=kept
    if [[ -n $before && $before != "$release" ]]; then link "$before" "$root$prefix/previous"; fi
    prune
}

main() {
    parse_arguments "$@"
    need_root
    mount_kernel_folders "$@"
    check_target
    [[ -L $root/etc/onloc-edge || ! -e $root/etc/onloc-edge ]] ||
        fail "$root/etc/onloc-edge" "is in the way of the mission's own config" "Move it aside"
    mkdir -p "$root$prefix"/{releases,software}
    exec 9>"$root$prefix/lock"
    flock --nonblock 9 || fail "$root$prefix" "is being updated already" "Wait for that to end"
    before=$(readlink "$root$prefix/current" || true)
    trap clean_up EXIT
    trap 'exit 1' HUP INT PIPE TERM
    rm -rf "$root$staging"
    mkdir "$root$staging"

    if [[ -n $before && $prefer != mission ]]; then check_units; fi
    install_software
    prepare_release
    if is_booted && ! $cpu; then build_engine; fi
    if is_installed_already; then
        rm -rf "$root$prefix/${release:?}"
        release=$before stage=kept
    elif is_booted && [[ -n $before ]] && in_target systemctl --quiet is-active onloc-edge; then
        stage=on_trial
    else
        stage=kept
    fi
    activate "$release"
    # With no mission running before, there is none to go back to.
    if [[ $stage == kept ]]; then keep; fi
    if ! is_booted; then
        echo "Installed. The board starts the mission when it boots."
        return
    fi
    restart_and_watch || fail onloc-edge.service "does not stay running with $mission" \
        "Read why with: journalctl --namespace onloc-edge -n 20"
    keep
    echo "Installed and running."
}

main "$@"
