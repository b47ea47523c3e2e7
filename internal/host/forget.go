package host

import (
	"os"

	"github.com/lnk-sandbox/lnk/internal/state"
)

// ForgetWritable undoes RecordWritable for a folder that is gone for good.
func ForgetWritable(home state.Home, dir string) { _ = os.Remove(marker(home, dir)) }
