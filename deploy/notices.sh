#!/bin/sh
# Prints the licences of all that is linked into the programs, for $GOOS and $GOARCH.
set -eu
go=${GO:-go}

printf '== Go\n\n'
cat "$($go env GOROOT)/LICENSE" 2>/dev/null || echo 'See https://go.dev/LICENSE'
printf '\n== lnk-box, on Linux\n\nIt is linked statically with the C library that it was built against, usually glibc (LGPL 2.1 or later).\n'
printf '\n== The seccomp profile\n\nIt is derived from github.com/moby/profiles, by the Moby authors, under the Apache License 2.0.\n'
modules=$($go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/...)
echo "$modules" | sort -u | while read -r module dir; do
	printf '\n== %s\n\n' "$module"
	find "$dir" -maxdepth 1 -type f \( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
done
