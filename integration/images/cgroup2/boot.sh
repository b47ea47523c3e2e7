#!/bin/bash
# Runs guest.sh in an emulated Debian machine that has cgroup v2, systemd and no network.
# Needs root, debootstrap and qemu-system-x86. Usage: boot.sh BINARIES CACHE
set -euo pipefail
binaries=$1 cache=$2 here=$(dirname "$0")
mkdir -p "$cache"

if [[ ! -e $cache/root.img ]]; then
	root=$cache/root
	[[ -d $root/boot ]] || debootstrap --variant=minbase \
		--include=busybox-static,dbus,dbus-user-session,kmod,libpam-systemd,linux-image-cloud-amd64,systemd-sysv,udev bookworm "$root"
	grep -q ^dev: "$root/etc/passwd" || chroot "$root" useradd -m -u 1000 dev
	cat >"$root/etc/systemd/system/guest.service" <<-'UNIT'
		[Unit]
		Wants=dbus.service
		After=dbus.service
		[Service]
		ExecStart=sh -c 'mount -o ro /dev/vdb /opt && sh /opt/guest.sh; systemctl poweroff -ff'
		StandardOutput=tty
		TTYPath=/dev/ttyS0
	UNIT
	mkfs.ext4 -q -d "$root" "$cache/new.img" 1500M
	mv "$cache/new.img" "$cache/root.img"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/opt"
cp "$binaries"/{lnk,lnk-box,lnk-image} "$here/guest.sh" "$work/opt"
mkfs.ext4 -q -d "$work/opt" "$work/opt.img" 200M
timeout 20m qemu-system-x86_64 -m 1G -nographic -nic none -no-reboot -snapshot \
	-kernel "$cache"/root/boot/vmlinuz-* -initrd "$cache"/root/boot/initrd.img-* \
	-drive "file=$cache/root.img,format=raw,if=virtio" -drive "file=$work/opt.img,format=raw,if=virtio" \
	-append 'root=/dev/vda rw console=ttyS0 loglevel=1 systemd.show_status=0 systemd.unit=guest.service' </dev/null | tee "$work/log"
grep -q '^failures: 0' "$work/log"
