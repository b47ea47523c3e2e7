# shellcheck shell=bash
# A real registry, other makers of images, and programs to put in them.
apt_install apache2-utils busybox-static docker-registry musl-tools skopeo umoci
