// Package broker is the file broker, which allows or refuses each file operation of a Linux sandbox as it happens.
//
// Mounts decide which folders a sandbox sees, but they can't protect a file that does not exist yet, or check what
// is written to one. So Landlock refuses the sandbox every write in the host's folders, and a seccomp filter sends
// those system calls to the broker, which makes the allowed ones on the caller's behalf. In ../linux,
// pid1's confineThread installs Landlock and the filter, and runner.StartBroker starts the broker.
//
// # How a write is decided
//
//  1. Notification. A worker, which is a thread in the sandbox's mount namespace with no capabilities, receives the call.
//     worker.serve (call.go) runs its handler from the table in syscalls.go, such as call.open (op_open.go).
//  2. Path resolution. call.resolve (path_resolve.go) turns the path, as copied from the caller's memory, into a
//     resolvedPath: an open folder and a name in it. It takes the lock that keeps other calls from moving that folder.
//  3. Rules. call.decide (decide.go) asks rules.Rules.Decide (rules/decide.go), which applies config.json. The
//     answer is Allow, Refuse, Review (the content must pass a check) or Checkout (only git may make the change).
//  4. The call itself. call.openAllowed opens the name in that folder, and sends the descriptor to the caller. In a free area, where
//     Landlock allows writes (such as /tmp), the kernel makes the call instead (call.canPassToKernel). call.refuse reports a refusal.
//
// Two invariants make this safe against a caller that changes its memory or a symlink meanwhile: the broker acts only on the
// path that it decided on, and it passes a call back to the kernel only where Landlock would refuse every path that the rules do.
//
// # Files
//
//   - op_*.go have the handlers, by the kind of operation, and path_*.go resolve paths. Package disk reads files for the rules.
//   - git_*.go carry out a Review: the writer gets a staging file in memory, which is checked and then installed.
//   - checkout*.go carry out a Checkout: git's changes to protected files are trusted, approved or rolled back.
//   - undo.go tells package recorder of each change just before it is made.
//   - guards.go has the refusals that depend on the clock or on running processes, which the rules can't see.
//   - root.go is for a writable root, and for a command that is root inside.
//   - view_*.go are for the Landlock back end, which has no mounts. There the broker serves every call that takes a path, and passes
//     on only those that it can't make for the caller, such as execve.
//   - workers.go, lock.go, caller.go, reply.go and events.go are the machinery that all handlers share.
package broker
