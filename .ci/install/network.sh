# shellcheck shell=bash
# Clients that the tests of the network run.
apt_install wget
command -v javac >/dev/null || apt_install default-jdk-headless
