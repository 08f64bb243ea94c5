#!/usr/bin/env bash
# Plays a board behind `chroot ROOT env -i --chdir=/ NAME=VALUE NAME=VALUE COMMAND...`, with no privileges.
# Files in ROOT/faults choose what goes wrong, and ROOT/running holds the service's release.
set -eu
root=$1
shift 6
echo "$*" >>"$root/calls"
set -- "${@/#\/opt/$root/opt}"
set -- "${@/#\/var/$root/var}"
has_fault() { [[ -e $root/faults/$1 ]]; }
# Only a mission with this pitch fails, so that the one before it can start again.
is_doomed() { has_fault "$1" && grep -q -- -60 "$root/etc/onloc-edge/onloc.yaml"; }

case $* in
python3\ -\ packages*) if has_fault jetpack; then printf 'lacks nvcc\nInstall nvidia-jetpack\n'; fi ;;
*/python\ -\ opencv*) if has_fault opencv; then printf 'has OpenCV 4.5\nRemove it\n'; fi ;;
python3*) cat "$root/python" 2>/dev/null || echo "Python 3.10 on aarch64" ;;
bash*build-environment.sh*)
    mkdir -p "$4/bin"
    touch "$4/bin/onloc-edge"
    ls "$3" >"$4/wheels"
    ! has_fault pip
    ;;
*/bin/onloc-edge\ unpack*)
    # The real command takes a second to start, so one test asks for it.
    if [[ -e $root/really_unpack ]]; then exec "$PYTHON" -m onloc_edge "${@:2}"; fi
    "$PYTHON" -S -m zipfile --extract "$3" "$4"
    ;;
*/bin/onloc-edge\ carry-edits*) exec "$PYTHON" -m onloc_edge "${@:2}" ;;
runuser\ -u\ onloc\ *build-engine*) ! has_fault engine && sha256sum <"$7" >"$9" ;;
install\ -d\ -o\ onloc*) mkdir -p "${!#}" ;;
systemctl\ restart*)
    rm -f "$root/running"
    ! is_doomed start && readlink "$root/opt/onloc-edge/current" >"$root/running"
    ;;
systemctl*is-active*) [[ -e $root/running ]] ;;
systemctl\ show*) if is_doomed crash; then wc -l <"$root/calls"; fi ;;
sleep*) if is_doomed hangup; then kill -HUP "$PPID"; fi ;;
true | systemd-sysusers* | systemctl\ daemon-reload) ;;
*) exit 127 ;;
esac
