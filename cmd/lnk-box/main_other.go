//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "lnk-box is used on Linux only")
	os.Exit(2)
}
