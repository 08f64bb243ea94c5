#!/usr/bin/env bash
# Usage: sudo deploy/install.sh MISSION [--wheels FOLDER] [--root FOLDER] [--cpu] [--prefer SIDE]
#
# Installs a mission from `onloc-edge bundle`, the software and the service. The mission before it
# keeps running unless the new one passes its checks, builds its engine and starts. Edits made on
# the board are kept. If the mission disagrees with one, this shows the difference and stops.
#
#   --wheels FOLDER  The software, from prepare-wheels.sh. Without it the installed software stays,
#                    and a first install downloads its own.
#   --root FOLDER    Install into a board's root file system, not into this system.
#   --cpu            Run the ONNX model on the CPU, and build no TensorRT plan. A Raspberry Pi does.
#   --prefer SIDE    Settle the differences that were shown: board or mission.
set -euo pipefail
umask 022
deploy=$(dirname "$(realpath "$0")")
# shellcheck source=deploy/common.sh
source "$deploy/common.sh"
# shellcheck source=deploy/install/target.sh
source "$deploy/install/target.sh"
# shellcheck source=deploy/install/software.sh
source "$deploy/install/software.sh"
# shellcheck source=deploy/install/release.sh
source "$deploy/install/release.sh"
# shellcheck source=deploy/install/service.sh
source "$deploy/install/service.sh"

# Paths as the target sees them. From here they have $root in front.
readonly prefix=/opt/onloc-edge
readonly staging=$prefix/staging
# Long enough to open the camera and the link, and for the watchdog to bite.
readonly settle_s=10

mission="" wheels="" root="" cpu=false prefer=""
board="" software="" release="" before="" stage=preparing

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
    identify_board
    if [[ $board == pi ]]; then cpu=true; fi
    root=$(realpath -- "${root:-/}")
    root=${root%/}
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
    require_of_target "$prefix/software/$software/bin/python" opencv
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
