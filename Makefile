# `make` builds, `make install` installs, `make test` tests, `make lint` checks the code and `make bench` measures.
# Each file in mk/ adds a topic.

GO ?= go
MODULE := github.com/lnk-sandbox/lnk
BIN := bin
VERSION :=

# A VERSION takes the place of the one in the source.
VERSION_FLAG = $(if $(VERSION),-X $(MODULE)/internal/base/sibling.Version=$(VERSION))
GO_FLAGS = $(BUILD_FLAGS) $(if $(LINK_FLAGS)$(VERSION),-ldflags '$(LINK_FLAGS) $(VERSION_FLAG)')

# All but lnk-box's own packages are built, tested and checked without cgo, so each library is compiled once.
CGO_FOLDERS := ./cmd/lnk-box ./internal/backend/linux/pid1 ./internal/backend/container ./internal/backend/landlock/box
PURE_FOLDERS = $(filter-out $(CGO_FOLDERS),$(patsubst $(MODULE)/%,./%,$(shell $(GO) list ./...)))
# These are tested first, so that none is left running alone at the end.
SLOW_FOLDERS := $(addprefix ./integration/,git run ship transparency)
MODEL_USERS := /cmd/lnk-harness|/internal/link/runtime/providers

# What .ci/run makes. A file in mk/ may add to these lists.
CI_TARGETS := build test race
CI_LINT_TARGETS := lint
RACE_PACKAGES := ./proxy/...

.PHONY: all build test lint vet race ci ci-tests ci-lint clean

all: build manuals

# Only lnk-box needs cgo, and only on Linux; the others start sooner without it.
build:
	CGO_ENABLED=0 $(GO) build $(GO_FLAGS) -o "$(BIN)/" $(filter-out ./cmd/lnk-box,$(wildcard ./cmd/*))
	CGO_ENABLED=$(if $(filter linux,$(shell $(GO) env GOOS)),1,0) $(GO) build $(GO_FLAGS) -o "$(BIN)/" ./cmd/lnk-box

test:
	CGO_ENABLED=0 $(GO) test -timeout 20m $(filter $(SLOW_FOLDERS),$(PURE_FOLDERS)) $(filter-out $(SLOW_FOLDERS),$(PURE_FOLDERS))

lint: vet
	CGO_ENABLED=0 golangci-lint run $(PURE_FOLDERS)
	golangci-lint run $(CGO_FOLDERS)

# The model makers' SDKs take minutes to compile for each system, and what uses them has no code for one system alone.
vet:
	CGO_ENABLED=0 $(GO) vet $(PURE_FOLDERS)
	$(GO) vet $(CGO_FOLDERS)
	GOOS=darwin $(GO) vet $$(GOOS=darwin $(GO) list ./... | grep -vE '$(MODEL_USERS)')
	GOOS=windows $(GO) vet ./cmd/lnk

race:
	$(GO) test -race $(RACE_PACKAGES)

clean:
	rm -rf bin dist

include $(wildcard mk/*.mk)

# All of them, so that one run shows every failure. The linters use the processor time that the tests leave idle.
ci:
	$(MAKE) --no-print-directory --keep-going --jobs=2 ci-tests ci-lint

ci-tests:
	$(MAKE) --no-print-directory --keep-going --jobs=1 $(CI_TARGETS)

ci-lint:
	nice -n 19 $(MAKE) --no-print-directory --keep-going --jobs=1 $(CI_LINT_TARGETS)
