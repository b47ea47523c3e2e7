package container

/*
#define _GNU_SOURCE
#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct call {
	int user_namespace;
	uint64_t capabilities;
	uintptr_t number, args[6];
	long result;
};

static int make_call(void *arg) {
	struct call *e = arg;
	uint32_t low = e->capabilities, high = e->capabilities >> 32;
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct sets[2] = {{low, low, 0}, {high, high, 0}};
	long result = -1;
	if (setns(e->user_namespace, CLONE_NEWUSER) == 0 && syscall(SYS_capset, &header, sets) == 0)
		result = syscall(e->number, e->args[0], e->args[1], e->args[2], e->args[3], e->args[4], e->args[5]);
	e->result = result < 0 ? -errno : result;
	return 0;
}

// Only a process with one thread may enter a user namespace, so Go can't do this.
static long call_in_child(struct call e) {
	char stack[16384] __attribute__((aligned(16)));
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	e.result = -EIO;
	int pid = clone(make_call, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES, &e);
	if (pid < 0) e.result = -errno;
	else waitpid(pid, NULL, __WCLONE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return e.result;
}
*/
import "C"

import "syscall"

// deputy implements broker.Deputy: a short-lived child enters the user namespace and makes the system call.
func deputy(userNamespace int, capabilities uint64, number uintptr, args [6]uintptr) (int, error) {
	call := C.struct_call{user_namespace: C.int(userNamespace), capabilities: C.uint64_t(capabilities), number: C.uintptr_t(number)}
	for i, arg := range args {
		call.args[i] = C.uintptr_t(arg)
	}
	result := int(C.call_in_child(call))
	if result < 0 {
		return -1, syscall.Errno(-result)
	}
	return result, nil
}
