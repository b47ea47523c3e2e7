# shellcheck shell=bash
# The Rust example needs a cargo that reads the sparse index, which Debian 12's plain one does not.
command -v cargo >/dev/null || apt_install cargo-web
