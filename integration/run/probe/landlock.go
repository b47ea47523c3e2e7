//go:build linux

package main

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// runWithLandlockABI runs a command on what seems to be a kernel with an older Landlock: it gives that version, and
// refuses a ruleset with anything that came later.
func runWithLandlockABI(abi int, command []string) error {
	return runTraced(command, unix.SYS_LANDLOCK_CREATE_RULESET, func(pid int, args [6]uint64) (int64, error) {
		if args[2] == unix.LANDLOCK_CREATE_RULESET_VERSION {
			return int64(abi), nil
		}
		var ruleset [24]byte
		err := transfer(unix.ProcessVMReadv, pid, args[0], ruleset[:])
		files, network, scopes := binary.NativeEndian.Uint64(ruleset[:]), binary.NativeEndian.Uint64(ruleset[8:]), binary.NativeEndian.Uint64(ruleset[16:])
		fileRights := []int{1: 13, 14, 15, 15, 16, 16, 16, 16}[abi]
		if err != nil || files>>fileRights != 0 || network != 0 && abi < 4 || scopes != 0 && abi < 6 {
			return -int64(unix.EINVAL), nil //nolint:nilerr // the caller gets the error
		}
		return 0, nil
	})
}
