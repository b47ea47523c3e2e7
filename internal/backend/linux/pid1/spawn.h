#include <stdbool.h>

// MAX_PIPES is backend.MaxPipes.
#define MAX_PIPES 32

// A spawn_request describes a command to start. A descriptor that is not used is -1.
struct spawn_request {
	char *program, *dir, **args, **env;
	// shell_args run a file that the kernel does not recognize, as a shell does for a script with no #! line.
	char **shell_args;
	int streams[3];
	// pipes are further descriptors, which the command has under pipe_numbers.
	int pipe_count, pipes[MAX_PIPES], pipe_numbers[MAX_PIPES];
	// ruleset is a further Landlock layer.
	int ruleset;
	// report is a socket for spawn_reports. It closes when the command has been executed.
	int report;
	// leader is a socket to the session leader that a command gets if it needs a terminal of its own.
	int leader;
	// terminal is the command's controlling terminal, if it has one.
	int terminal;
	bool foreground, new_session, keeps_ignored_signals;
	// pause makes the command wait for one byte on report before it is executed.
	bool pause;
};

enum spawn_step { SPAWN_READY, SPAWN_SET_UP, SPAWN_CHDIR, SPAWN_EXECVE };

// A spawn_report has the command's pid for SPAWN_READY, and otherwise the errno of the step that failed.
struct spawn_report {
	int step, value;
};

// A session leader continues its command for either of these bytes, and for the second first makes it the foreground job.
enum leader_request { LEADER_CONTINUE, LEADER_RESUME };

#define SESSION_LEADER_NAME "lnk-session"

// spawn returns the pid of its child, or a negated errno.
int spawn(const struct spawn_request *request);

void ignore_crash_signals(void);
