# `make bench BENCH="-only start,proxy"` measures; `make bench-peers` first installs the peers that Debian lacks.
# The folder's underscore keeps ./... out of it.
PEERS := $(CURDIR)/bin/_peers

CI_TARGETS += bench-check

.PHONY: bench bench-check bench-peers

bench:
	CGO_ENABLED=0 $(GO) run ./bench -peers $(PEERS) $(BENCH)

bench-check:
	CGO_ENABLED=0 $(GO) run ./bench -peers $(PEERS) -quick

# srt needs Node 22 and ripgrep.
bench-peers:
	test -x $(PEERS)/bin/node || micromamba create -q -y -p $(PEERS) -c conda-forge nodejs=22 ripgrep
	PATH="$(PEERS)/bin:$$PATH" npm install --global --prefix $(PEERS) @anthropic-ai/sandbox-runtime@0.0.84
	GOBIN=$(PEERS)/bin $(GO) install github.com/stripe/smokescreen@v0.1.0
