# `make fuzz` runs each fuzz target for FUZZTIME. FUZZ is a regular expression that picks some, as in FUZZ=Index.
FUZZTIME ?= 10s
FUZZ ?= .

.PHONY: fuzz

# Go fuzzes one target at a time. It saves a failing input under the package's testdata, where `make test` finds it.
# By default it would spend up to a minute on shrinking each new input, which leaves a short run no time to fuzz.
fuzz:
	@failed=; \
	for found in $$(grep -rEo --include='*_test.go' --exclude-dir=bin '^func Fuzz[[:alnum:]_]*' . | sed 's/:func /:/' | grep -E '$(FUZZ)' | sort); do \
		folder=$$(dirname "$${found%:*}") target=$${found#*:}; \
		echo "$$target in $$folder"; \
		CGO_ENABLED=0 $(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "$$folder" || failed="$$failed $$target"; \
	done; \
	test -n "$$target" || { echo "no fuzz target matches FUZZ" >&2; exit 1; }; \
	test -z "$$failed" || { echo "failed:$$failed" >&2; exit 1; }
