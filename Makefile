# `make` builds, `make test` tests, `make lint` checks the code and `make bench` measures. Each file in mk/ adds a topic.

GO ?= go

# What .ci/run makes. A file in mk/ may add to either list.
CI_TARGETS := build test lint race
RACE_PACKAGES := $(addprefix ./,$(addsuffix /...,$(wildcard spec oci macos proxy)))

.PHONY: build test lint vet race ci clean

# Only lnk-box needs cgo; the others start sooner without it.
build:
	CGO_ENABLED=0 $(GO) build -o bin/ $(filter-out ./cmd/lnk-box,$(wildcard ./cmd/*))
	$(GO) build -o bin/ ./cmd/lnk-box

test:
	$(GO) test -timeout 20m ./...

lint: vet
	golangci-lint run ./...

vet:
	$(GO) vet ./...
	GOOS=darwin $(GO) vet ./...
	GOOS=windows $(GO) vet ./...

race:
	$(GO) test -race $(RACE_PACKAGES)

clean:
	rm -rf bin dist

include $(wildcard mk/*.mk)

# One at a time, and all of them, so that one run shows every failure.
ci:
	$(MAKE) --no-print-directory --keep-going --jobs=1 $(CI_TARGETS)
