#!/bin/bash
# Builds a release into $DIST: an archive for each OS/ARCH argument, a .deb for each Linux one, and SHA256SUMS.
# `make dist` runs it, with VERSION, DIST, GO, NFPM and MAKE set.
set -euo pipefail

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH
umask 022
mkdir -p "$stage/out" "$DIST"

"$MAKE" --no-print-directory manuals VERSION="$VERSION" BIN="$stage/bin" BUILD_FLAGS=-trimpath

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=lnk-$VERSION-$os-$arch
	tree=$stage/$name
	compiler=CC_$arch
	(
		export GOOS=$os GOARCH=$arch
		[[ -z ${!compiler:-} ]] || export CC=${!compiler}
		"$MAKE" --no-print-directory build VERSION="$VERSION" BIN="$stage/bin" BUILD_FLAGS=-trimpath LINK_FLAGS='-s -w'
		"$MAKE" --no-print-directory install-built BIN="$stage/bin" DESTDIR= PREFIX="$tree"
		deploy/notices.sh >"$tree/share/doc/lnk/THIRD-PARTY"
	)
	gzip -9n "$tree"/share/man/man1/*.1
	tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" | gzip -n >"$stage/out/$name.tar.gz"
	if [[ $os == linux ]]; then
		# Debian's zsh and its policy look in places of their own.
		mv "$tree/share/zsh/site-functions" "$tree/share/zsh/vendor-completions"
		mv "$tree/share/doc/lnk/LICENSE" "$tree/share/doc/lnk/copyright"
		TREE=$tree ARCH=$arch $NFPM package --config deploy/deb/nfpm.yaml --packager deb --target "$stage/out/lnk_${VERSION}_$arch.deb"
	fi
done

(cd "$stage/out" && sha256sum -- * >"$stage/SHA256SUMS")
mv "$stage"/out/* "$stage/SHA256SUMS" "$DIST"
