package main

// The binary is static, so that it runs on any image.

// #cgo LDFLAGS: -static
import "C"

import _ "github.com/opencontainers/runc/libcontainer/nsenter" // enters the namespaces before Go starts
