# shellcheck shell=bash
# The official client of the Agent Client Protocol, which drives Link Harness as an editor would.
version=2.4.0
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/lnk-test/acp-$version

command -v npm >/dev/null || apt_install nodejs npm
[[ -d $prefix/node_modules/@agentclientprotocol/sdk ]] ||
	npm install --silent --ignore-scripts --prefix "$prefix" "@agentclientprotocol/sdk@$version" zod@4.6.7
