# shellcheck shell=bash
# Containers, a Kubernetes API server, and the checkers of workflows, scripts and profiles.
apt_install apparmor buildah crun man-db podman

prefix=/opt/lnk-ci-ship
programs=(actionlint etcd kube-apiserver shellcheck)

missing=false
for program in "${programs[@]}"; do
	command -v "$program" >/dev/null || missing=true
done
$missing || exit 0

if ! command -v micromamba >/dev/null; then
	echo "micromamba is needed, to install ${programs[*]} from conda-forge" >&2
	exit 1
fi
micromamba create -q -y -p $prefix -c conda-forge actionlint etcd kubernetes-server=1.34 shellcheck
for program in "${programs[@]}"; do
	ln -sf "$prefix/bin/$program" /usr/local/bin/
done
