PREFIX ?= /usr/local
PROGRAMS = $(notdir $(wildcard cmd/*))
# The pages, and what they link to.
MANUAL = $(wildcard LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs examples deploy/ci internal/agent/harness/builtin internal/host/profile/builtin)

DIST := dist
PLATFORMS = linux/$(shell $(GO) env GOHOSTARCH) darwin/arm64 darwin/amd64
NFPM ?= env CGO_ENABLED=0 $(GO) run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
# The tag of this very commit, or else the version in the source.
RELEASE = $(or $(VERSION),$(patsubst v%,%,$(shell git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null)),$(SOURCE_VERSION))
SOURCE_VERSION = $(shell sed -n 's/^var Version = "\(.*\)"/\1/p' internal/base/sibling/sibling.go)

# A shell such as sh or zsh leaves the ~ of PREFIX=~/.local as it is.
TARGET = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(HOME)$(patsubst ~%,%,$(PREFIX)),$(PREFIX))

.PHONY: manuals install install-built uninstall dist test-dist

manuals:
	rm -rf "$(BIN)/share"
	CGO_ENABLED=0 $(GO) run $(GO_FLAGS) ./deploy/manuals "$(BIN)/share"

# sudo's PATH often lacks Go. `make && sudo make install` then installs what make built.
install: $(if $(shell command -v $(GO)),all)
	@$(MAKE) --no-print-directory install-built

install-built:
	@for file in $(PROGRAMS) share; do test -e "$(BIN)/$$file" || { echo "$(BIN)/$$file is not built; run make first, with Go on PATH" >&2; exit 1; }; done
	umask 022 && mkdir -p "$(TARGET)/bin" "$(TARGET)/share/lnk" "$(TARGET)/share/doc/lnk"
	install -m 755 $(foreach program,$(PROGRAMS),"$(BIN)/$(program)") "$(TARGET)/bin"
	install -m 644 internal/backend/container/profile/seccomp.json docs/sandbox.schema.json "$(TARGET)/share/lnk"
	umask 022 && find $(MANUAL) -type f | while read -r file; do \
		mkdir -p "$(TARGET)/share/doc/lnk/$$(dirname "$$file")" && install -m 644 "$$file" "$(TARGET)/share/doc/lnk/$$file" || exit; \
	done
	umask 022 && for dir in man/man1 bash-completion/completions zsh/site-functions fish/vendor_completions.d; do \
		mkdir -p "$(TARGET)/share/$$dir" && install -m 644 "$(BIN)/share/$$dir"/* "$(TARGET)/share/$$dir" || exit; \
	done

uninstall:
	rm -f $(foreach program,$(PROGRAMS),"$(TARGET)/bin/$(program)") "$(TARGET)"/share/man/man1/lnk.1 "$(TARGET)"/share/man/man1/lnk-*.1
	rm -f "$(TARGET)/share/bash-completion/completions/lnk" "$(TARGET)/share/zsh/site-functions/_lnk" "$(TARGET)/share/fish/vendor_completions.d/lnk.fish"
	rm -rf "$(TARGET)/share/lnk" "$(TARGET)/share/doc/lnk"

dist:
	VERSION="$(RELEASE)" DIST="$(DIST)" GO="$(GO)" NFPM="$(NFPM)" MAKE="$(MAKE)" deploy/dist.sh $(PLATFORMS)

# It builds everything anew for three systems, and nfpm too, so CI leaves it out. It needs root.
test-dist:
	$(MAKE) --no-print-directory dist DIST="$(BIN)/_dist" VERSION=0.0.1-test
	CGO_ENABLED=0 $(GO) test -count=1 -tags dist -run TestDist ./integration/ship
