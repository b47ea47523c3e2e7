# shellcheck shell=bash
# MCP's reference servers, client and conformance suite, and one harness that uses tools.
prefix=/opt/lnk-mcp

npm install --silent --no-audit --no-fund --prefix "$prefix" \
	@modelcontextprotocol/conformance@0.1.16 @modelcontextprotocol/sdk@1.32.3 \
	@modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31 \
	@anthropic-ai/claude-code@2.1.358

# The suite needs Node 22.
if [[ ! -x $prefix/node/bin/node ]]; then
	if node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)'; then
		install -D "$(command -v node)" "$prefix/node/bin/node"
	else
		micromamba create -q -y -p "$prefix/node" -c conda-forge nodejs=22
	fi
fi
