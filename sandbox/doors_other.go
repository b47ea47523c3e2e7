//go:build !unix

package sandbox

import "os/exec"

func endAsGroup(*exec.Cmd) {}
