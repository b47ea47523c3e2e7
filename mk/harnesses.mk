# `make harnesses` installs the real Claude Code, Codex and pi, and has each take a turn in the lab.
HARNESSES ?= $(CURDIR)/bin/_harnesses

CI_TARGETS += harnesses

.PHONY: harnesses

harnesses: $(HARNESSES)/bin/claude
	LNK_TEST_HARNESSES=$(HARNESSES) CGO_ENABLED=0 $(GO) test -tags harnesses ./integration/harnesses

$(HARNESSES)/bin/claude:
	npm install --global --prefix $(HARNESSES) --allow-scripts=@anthropic-ai/claude-code --no-audit --no-fund \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @mariozechner/pi-coding-agent@0.73.1
