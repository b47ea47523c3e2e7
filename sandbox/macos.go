package sandbox

import "github.com/lnk-sandbox/lnk/internal/fault"

func inspectMacOS(*plan, *Report) error {
	return fault.New(fault.CannotConfine, "this lnk confines on Linux only").Fix("run it on Linux")
}
