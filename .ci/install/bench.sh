# shellcheck shell=bash
# The benchmark's peers that Debian has.
apt_install bubblewrap hyperfine runc tinyproxy-bin
