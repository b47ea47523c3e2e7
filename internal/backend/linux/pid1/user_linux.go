package pid1

/*
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int failure;
static int user_failure(void) { return failure; }

static int map_to_root(const char *path, unsigned id) {
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	return fd < 0 || dprintf(fd, "%u 0 1", id) < 0 || close(fd) ? -1 : 0;
}

// libcontainer starts the init as uid 0, which databases and agents refuse to be.
// Only a process with one thread may enter a user namespace, so this runs before Go.
__attribute__((constructor)) static void become_user(void) {
	char line[64] = {0};
	unsigned uid, gid;
	int fd = getpid() == 1 ? open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0) return;
	ssize_t size = read(fd, line, sizeof line - 8);
	close(fd);
	char *stage = line + strlen(line) + 1;
	if (size <= 0 || strcmp(stage, "pid1") || sscanf(stage + 5, "%u:%u", &uid, &gid) != 2 || uid == 0) return;
	if (unshare(CLONE_NEWUSER) || map_to_root("/proc/self/uid_map", uid) || map_to_root("/proc/self/gid_map", gid)) {
		failure = errno;
		return;
	}
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++) {}
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct none[2] = {{0}};
	if (syscall(SYS_capset, &header, none)) failure = errno;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// checkUser makes sure that this process is the user, with no capability other than a build step's.
func checkUser(uid uint32, isBuildStep bool) error {
	if errno := syscall.Errno(C.user_failure()); errno != 0 {
		return fmt.Errorf("unshare, to become the user's own uid: %w", errno)
	}
	var capabilities [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	var expected [2]unix.CapUserData
	if isBuildStep {
		expected[0] = unix.CapUserData{Effective: 1 << unix.CAP_DAC_OVERRIDE, Permitted: 1 << unix.CAP_DAC_OVERRIDE}
	}
	if capabilities != expected || os.Getuid() != int(uid) {
		return errors.New("the init has capabilities, or is not the user that config.json maps")
	}
	return nil
}
