package linux

import (
	"slices"
	"testing"

	"github.com/lnk-sandbox/lnk/oci"
)

func TestEveryKeyIsHandled(t *testing.T) {
	for _, key := range oci.Keys() {
		if !slices.Contains(handledKeys, key) {
			t.Errorf("a Linux sandbox would refuse %s; enforce it, and add it to handledKeys", key)
		}
	}
}
