//go:build !linux

package host

import "io/fs"

// needsPrivilege is false where a sandbox leaves root its privileges.
func needsPrivilege(fs.FileInfo) bool { return false }
