# shellcheck shell=bash
# Shared by the scripts in this folder.

# fail SUBJECT CAUSE REMEDY
fail() {
    local message="error: $1: $2. $3."
    # A file's name must not steer the terminal.
    echo "${message//[[:cntrl:]]/?}" >&2
    exit 1
}

# The comment at the top of the calling script is its manual.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
}

# need_value "$@", where $1 is an option that takes one.
need_value() {
    [[ -n ${2-} ]] || fail "$1" "needs a value" "See $0 --help"
}

need_root() {
    [[ $(id -u) == 0 ]] || fail "$0" "needs root" "Run it with sudo"
}
