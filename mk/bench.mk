# `make bench BENCH="-only start,proxy"` measures; `make bench-peers` first installs the peers that Debian lacks.
# `make bench-files` measures only file work, and BENCH="-bin FOLDER" measures another build of lnk.
# The folder's underscore keeps ./... out of it.
PEERS := $(CURDIR)/bin/_peers
NPM_CACHE := $(CURDIR)/bin/_npm-cache
RUN_BENCH = CGO_ENABLED=0 $(GO) run ./bench -peers $(PEERS) -npm-cache $(NPM_CACHE)

.PHONY: bench bench-check bench-files bench-peers

bench: $(NPM_CACHE)/filled
	$(RUN_BENCH) $(BENCH)

bench-files: $(NPM_CACHE)/filled
	$(RUN_BENCH) -only compile,npm,unpack,status,project $(BENCH)

# Runs each benchmark briefly, to see that it still works.
bench-check: $(NPM_CACHE)/filled
	$(RUN_BENCH) -quick

# The lab has no route to a registry, so one install out here fills a cache for it.
$(NPM_CACHE)/filled: bench/npm/package.json bench/npm/package-lock.json
	mkdir -p $(NPM_CACHE)/project
	cp $^ $(NPM_CACHE)/project
	npm ci --prefix $(NPM_CACHE)/project --cache $(NPM_CACHE) --ignore-scripts --no-audit --no-fund --loglevel=error
	rm -r $(NPM_CACHE)/project
	chmod -R a+rX $(NPM_CACHE)
	touch $@

# srt needs Node 22 and ripgrep. OpenClaw needs a newer Node, so it has a folder of its own.
bench-peers:
	test -x $(PEERS)/bin/node || micromamba create -q -y -p $(PEERS) -c conda-forge nodejs=22 ripgrep
	PATH="$(PEERS)/bin:$$PATH" npm install --global --prefix $(PEERS) @anthropic-ai/sandbox-runtime@0.0.84
	GOBIN=$(PEERS)/bin $(GO) install github.com/stripe/smokescreen@v0.1.0
	test -x $(PEERS)/openclaw/bin/node || micromamba create -q -y -p $(PEERS)/openclaw -c conda-forge nodejs=24
	PATH="$(PEERS)/openclaw/bin:$$PATH" npm install --global --prefix $(PEERS)/openclaw --no-audit --no-fund openclaw@2026.9.6
