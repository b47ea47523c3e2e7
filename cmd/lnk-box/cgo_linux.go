package main

/*
// The binary is static, so that it runs on any image.
#cgo LDFLAGS: -static

// It looks up no name. glibc's look-ups would load libraries, from an image too, so they are left out.
#cgo LDFLAGS: -Wl,--wrap=getaddrinfo -Wl,--wrap=getgrouplist -Wl,--wrap=getgrgid_r -Wl,--wrap=getgrnam_r
#cgo LDFLAGS: -Wl,--wrap=getpwnam_r -Wl,--wrap=getpwuid_r
#include <errno.h>
#include <netdb.h>
int __wrap_getaddrinfo() { return EAI_FAIL; }
int __wrap_getgrouplist() { return -1; }
int __wrap_getgrgid_r() { return ENOSYS; }
int __wrap_getgrnam_r() { return ENOSYS; }
int __wrap_getpwnam_r() { return ENOSYS; }
int __wrap_getpwuid_r() { return ENOSYS; }
*/
import "C"

import _ "github.com/opencontainers/runc/libcontainer/nsenter" // enters the namespaces before Go starts
