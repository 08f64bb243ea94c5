# shellcheck shell=bash disable=SC2154
# Part of install.sh, whose variables it shares: the system that is installed into.

identify_board() {
    if [[ -f $root/etc/nv_tegra_release ]]; then
        board=jetson
    elif [[ -f $root/etc/rpi-issue ]]; then
        board=pi
    else
        fail "${root:-this system}" "is not Jetson Linux or Raspberry Pi OS" \
            "Run this on the board, or give --root Linux_for_Tegra/rootfs after apply_binaries.sh"
    fi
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
    for folder in dev proc; do mount --rbind "/$folder" "$root/$folder"; done
    # ONNX Runtime for Arm crashes on an x86 host's /sys, and 1.18 on none. So it is shown one core.
    local cpus=$root/sys/devices/system/cpu
    mount -t tmpfs tmpfs "$root/sys"
    mkdir -p "$cpus"
    echo 0 | tee "$cpus/kernel_max" "$cpus/possible" >"$cpus/present"
}

check_target() {
    in_target true 2>/dev/null ||
        fail "$root" "holds programs that do not run here" "Run: sudo apt install qemu-user-static"
    require_of_target python3 packages
}

# require_of_target PYTHON CHECK, where CHECK is one of check_system.py's.
require_of_target() {
    local problem
    problem=$(in_target "$1" - "$2" "$board" <"$deploy/install/check_system.py")
    [[ -z $problem ]] || fail "${root:-this system}" "${problem%%$'\n'*}" "${problem#*$'\n'}"
}
