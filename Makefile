# `make` builds, `make install` installs, `make test` tests, `make lint` checks the code and `make bench` measures.
# Each file in mk/ adds a topic.

GO ?= go
BIN := bin
VERSION :=

# A VERSION takes the place of the one in the source.
VERSION_FLAG = $(if $(VERSION),-X github.com/lnk-sandbox/lnk/internal/sibling.Version=$(VERSION))
GO_FLAGS = $(BUILD_FLAGS) $(if $(LINK_FLAGS)$(VERSION),-ldflags '$(LINK_FLAGS) $(VERSION_FLAG)')

# What .ci/run makes. A file in mk/ may add to either list.
CI_TARGETS := build test lint race
RACE_PACKAGES := $(addprefix ./,$(addsuffix /...,$(wildcard spec oci macos proxy)))

.PHONY: all build test lint vet race ci clean

all: build manuals

# Only lnk-box needs cgo, and only on Linux; the others start sooner without it.
build:
	CGO_ENABLED=0 $(GO) build $(GO_FLAGS) -o "$(BIN)/" $(filter-out ./cmd/lnk-box,$(wildcard ./cmd/*))
	CGO_ENABLED=$(if $(filter linux,$(shell $(GO) env GOOS)),1,0) $(GO) build $(GO_FLAGS) -o "$(BIN)/" ./cmd/lnk-box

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
