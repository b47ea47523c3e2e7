.PHONY: test-cgroup2

# Limits on cgroup v2 and under systemd, in an emulated machine. It needs root and takes minutes, so CI leaves it out.
test-cgroup2: build
	integration/images/cgroup2/boot.sh bin bin/cgroup2
