# shellcheck shell=bash
version=2.12.2
prefix=/opt/golangci-lint-$version

if command -v golangci-lint >/dev/null; then
	exit 0
fi
if ! { command -v micromamba >/dev/null && micromamba create -q -y -p "$prefix" -c conda-forge "golangci-lint=$version"; }; then
	GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
ln -sf "$prefix/bin/golangci-lint" /usr/local/bin/golangci-lint
