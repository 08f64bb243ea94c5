# shellcheck shell=bash disable=SC2154
# Part of install.sh, whose variables it shares: the switch from one release to another.

# link TARGET NAME, in one rename: a power cut leaves the old link or the new one.
link() {
    ln -sfn "$1" "$2.new"
    mv -T "$2.new" "$2"
}

activate() {
    local units=$root$prefix/$1/systemd system=$root/etc/systemd/system
    mkdir -p "$system/multi-user.target.wants" "$root/usr/local/bin"
    install -m 644 "$units"/onloc-edge* "$system"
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
