// This starts a command for the init. It is C because Go can neither apply Landlock between fork and exec, nor leave a
// child running that has not executed a program. Only async-signal-safe calls may follow the fork.

#define _GNU_SOURCE
#include "spawn.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// These have the same number on every architecture, and older headers lack them.
enum { NR_CLOSE_RANGE = 436, NR_LANDLOCK_RESTRICT_SELF = 446 };

// Go raises the limit on open files for itself. A command gets the one that lnk was started with.
static struct rlimit open_files;
__attribute__((constructor)) static void remember_open_files(void) { getrlimit(RLIMIT_NOFILE, &open_files); }

struct child {
	const struct spawn_request *request;
	sigset_t mask;
};

static void report(int socket, int step, int value) {
	struct spawn_report message = {step, value};
	send(socket, &message, sizeof message, MSG_NOSIGNAL);
}

static _Noreturn void fail(int socket, int step) {
	report(socket, step, errno);
	_exit(127);
}

// close_from closes the init's other descriptors, among them the streams of commands that are starting.
static void close_from(int first) {
	if (syscall(NR_CLOSE_RANGE, first, ~0U, 0) == 0) return;
	for (rlim_t fd = first; fd < open_files.rlim_cur && fd < 4096; fd++) close(fd);
}

// lead_session is the parent of a command that has a terminal of its own. The kernel does job control only for a process group
// that has a parent in its session. It passes each status of the command to the init, and carries out each leader_request
// from there. It executes no program, so it is as undumpable as the init, and nothing in the sandbox can take its socket.
static _Noreturn void lead_session(pid_t command, int terminal_fd, int init_fd) {
	const int terminal = 0, init = 1;
	dup2(terminal_fd, terminal);
	dup2(init_fd, init);
	close_from(init + 1);
	prctl(PR_SET_NAME, SESSION_LEADER_NAME);
	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	struct pollfd events[] = {{init, POLLIN, 0}, {signalfd(-1, &children, 0), POLLIN, 0}};
	for (;;) {
		int status;
		while (waitpid(command, &status, WUNTRACED | WNOHANG) > 0) {
			// At this process's exit, the foreground job would get SIGHUP, and with it all that the command left running.
			if (!WIFSTOPPED(status)) tcsetpgrp(terminal, getpid());
			send(init, &status, sizeof status, MSG_NOSIGNAL);
			if (!WIFSTOPPED(status)) _exit(0);
		}
		if (events[1].fd < 0 || (poll(events, 2, -1) < 0 && errno != EINTR)) _exit(1);
		struct signalfd_siginfo buffer;
		if (events[1].revents && read(events[1].fd, &buffer, sizeof buffer) < 0) _exit(1);
		if (events[0].revents) {
			char request;
			if (read(init, &request, 1) <= 0) _exit(1);
			if (request == LEADER_RESUME) tcsetpgrp(terminal, command);
			if (kill(-command, SIGCONT)) kill(command, SIGCONT);
		}
	}
}

static void reset_signals(const struct child *child) {
	for (int number = 1; number < NSIG; number++) {
		struct sigaction before, initial = {.sa_handler = SIG_DFL};
		if (sigaction(number, &initial, &before) == 0 && before.sa_handler == SIG_IGN && child->request->keeps_ignored_signals && number != SIGSTKFLT)
			sigaction(number, &before, NULL);
	}
	sigprocmask(SIG_SETMASK, &child->mask, NULL);
}

// is_elf keeps errno.
static bool is_elf(const char *path) {
	char magic[SELFMAG] = {0};
	int before = errno, fd = open(path, O_RDONLY | O_CLOEXEC);
	bool matches = read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
	errno = before;
	return matches;
}

// keep_descriptors gives the pipes their numbers, and closes all else but the standard streams and the socket for reports, which it returns.
static int keep_descriptors(const struct spawn_request *r) {
	int socket = r->report, top = 3, pipes[MAX_PIPES];
	for (int i = 0; i < r->pipe_count; i++)
		if (r->pipe_numbers[i] >= top) top = r->pipe_numbers[i] + 1;
	// First everything moves out of the way.
	for (int i = 0; i < r->pipe_count; i++)
		if ((pipes[i] = fcntl(r->pipes[i], F_DUPFD, top + 1)) < 0) fail(socket, SPAWN_SET_UP);
	if (socket != top && dup3(socket, top, O_CLOEXEC) < 0) fail(socket, SPAWN_SET_UP);
	for (int fd = 3; fd < top; fd++) close(fd);
	for (int i = 0; i < r->pipe_count; i++)
		if (dup2(pipes[i], r->pipe_numbers[i]) < 0) fail(top, SPAWN_SET_UP);
	close_from(top + 1);
	return top;
}

static int run_child(void *arg) {
	const struct child *child = arg;
	const struct spawn_request *r = child->request;
	int socket = r->report;
	if (r->ruleset >= 0 && syscall(NR_LANDLOCK_RESTRICT_SELF, r->ruleset, 0)) fail(socket, SPAWN_SET_UP);
	if (r->new_session && setsid() < 0) fail(socket, SPAWN_SET_UP);
	if (r->leader >= 0) {
		pid_t command = ioctl(r->terminal, TIOCSCTTY, 0) ? -1 : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
		if (command < 0) fail(socket, SPAWN_SET_UP);
		if (command > 0) lead_session(command, r->terminal, r->leader);
	}
	if ((!r->new_session || r->leader >= 0) && setpgid(0, 0)) fail(socket, SPAWN_SET_UP);
	if (r->foreground && tcsetpgrp(r->terminal, getpid())) fail(socket, SPAWN_SET_UP);
	// The init's own standard streams are open, so each of these is either above them or in its place already.
	for (int fd = 0; fd < 3; fd++)
		if (dup2(r->streams[fd], fd) < 0) fail(socket, SPAWN_SET_UP);
	socket = keep_descriptors(r);
	// This comes after those are closed, since a path through /proc/self/fd could reach them.
	if (chdir(r->dir)) fail(socket, SPAWN_CHDIR);
	setrlimit(RLIMIT_NOFILE, &open_files);
	report(socket, SPAWN_READY, getpid());
	char proceed;
	if (r->pause && read(socket, &proceed, 1) != 1) _exit(127);
	reset_signals(child);
	execve(r->program, r->args, r->env);
	if (errno == ENOEXEC && !is_elf(r->program)) execve("/bin/sh", r->shell_args, r->env);
	fail(socket, SPAWN_EXECVE);
}

int spawn(const struct spawn_request *request) {
	char stack[32768] __attribute__((aligned(16)));
	struct child child = {.request = request};
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &child.mask);
	// A child that goes straight on to execve can borrow the init's memory, which is faster than a copy.
	int borrow = request->pause || request->leader >= 0 ? 0 : CLONE_VM | CLONE_VFORK;
	int pid = clone(run_child, stack + sizeof stack, borrow | SIGCHLD, &child);
	if (pid < 0) pid = -errno;
	pthread_sigmask(SIG_SETMASK, &child.mask, NULL);
	return pid;
}

// The commands can signal the confined thread, which is in their Landlock domain. Go would take these signals for a
// crash. With their default action, the kernel drops them for a PID 1, unless they come from a real fault.
void ignore_crash_signals(void) {
	const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
	for (unsigned i = 0; i < sizeof crashes / sizeof *crashes; i++) signal(crashes[i], SIG_DFL);
	signal(SIGSTKFLT, SIG_IGN);
}
