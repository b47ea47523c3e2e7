# `make load` runs the tests of load and faults at full size. `make test` runs them small.
.PHONY: load

load:
	CGO_ENABLED=0 $(GO) test -count=1 -timeout 1h -parallel 1 -v ./integration/load -full
