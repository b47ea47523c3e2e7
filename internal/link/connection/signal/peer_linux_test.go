package signal

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

func TestTheRelayServesOnlyTheSessionOfSignalCLI(t *testing.T) {
	own := must.Value(unix.Getsid(0))
	assert.Equal(t, len(dialedThrough(t, own, "https://chat.signal.org")), 1)
	assert.Equal(t, len(dialedThrough(t, own+os.Getpid(), "https://chat.signal.org")), 0)
}
