//go:debug decoratemappings=0
//go:debug updatemaxprocs=0

package main

import (
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"

	"github.com/opencontainers/runc/libcontainer"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/container"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/box"
	"github.com/lnk-sandbox/lnk/internal/backend/linux/pid1"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/child"
	"github.com/lnk-sandbox/lnk/internal/base/fileop"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/supervisor/browser"
	"github.com/lnk-sandbox/lnk/internal/verify/prober"
)

// Each stage changes the state of its own thread, which must be the main one.
func init() { runtime.LockOSThread() }

func main() {
	if len(os.Args) > 0 && slices.Contains(browser.Names(), path.Base(os.Args[0])) {
		os.Exit(browser.Main(os.Args[1:]))
	}
	stage := ""
	if len(os.Args) > 1 {
		stage = os.Args[1]
	}
	switch stage {
	case "run":
		os.Exit(container.Main())
	case proc.LandlockStage:
		os.Exit(box.Main())
	case "init":
		container.InheritPIDs()
		libcontainer.Init()
	case child.ReapStage:
		os.Exit(child.Reap(os.Args[2:]))
	case prober.Command:
		os.Exit(prober.Main(os.Args[2:]))
	case fileop.Command:
		os.Exit(fileop.Main())
	case backend.RemoveStage:
		if len(os.Args) == 3 && path.Base(os.Args[2]) == backend.TemporaryName && store.RemoveTree(os.Args[2]) == nil {
			return
		}
	case "pid1":
		os.Exit(pid1.Main())
	}
	fmt.Fprintln(os.Stderr, "lnk-box is started by lnk; see `lnk sandbox run --help`")
	os.Exit(2)
}
