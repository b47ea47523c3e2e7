//go:build !darwin

package host

import "io/fs"

// Spelled returns path: only a Mac is asked how its disk spells one.
func Spelled(path string, _ fs.FileInfo) string { return path }
