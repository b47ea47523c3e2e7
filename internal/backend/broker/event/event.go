// Package event defines the messages that the file broker sends to the supervisor: events, and requests
// to approve a checkout. Every text in them comes from the sandbox, and is untrusted.
package event

import "github.com/lnk-sandbox/lnk/internal/backend/broker/rules"

// Kind says what happened.
type Kind string

// The kinds.
const (
	// Refused is an operation that failed because of a rule. With the rule NotGranted,
	// the path may not exist on the host either, which the broker can't see.
	Refused Kind = "refused"
	// NewRemote is a remote that was added to a repository of the user's. Detail has its name and URL.
	NewRemote Kind = "new-remote"
	// CheckedOut is a protected file that git changed. Op is Write or Remove.
	CheckedOut Kind = "checked-out"
	// RolledBack is a checkout that was refused and undone. Path is where it was made, and Detail says what could not be put back.
	RolledBack Kind = "rolled-back"
	// Displaced is the pid file of a PostgreSQL server in the sandbox, which was removed from outside. The broker has shut that server down.
	Displaced Kind = "displaced"
	// NotSaved is a change that can't be undone. Path is the host's, and is empty if the whole record is affected. Detail says why.
	NotSaved Kind = "not-saved"
	// Unsupported is a call that the policy allows and the Landlock back end can't serve. Detail is the broker's own sentence about it.
	Unsupported Kind = "unsupported"
	// Overflow says that there were more different events than are reported.
	Overflow Kind = "overflow"
)

// Event is reported once, however often it happens.
type Event struct {
	Kind Kind       `json:"kind"`
	Op   rules.Op   `json:"op,omitempty"`
	Path string     `json:"path,omitempty"`
	Rule rules.Rule `json:"rule,omitempty"`
	// Anchor is the field of that name in a rules.Decision.
	Anchor string `json:"anchor,omitempty"`
	// Detail is a clause that says what was wrong with a file's content, or why a checkout was refused.
	// With the rule LivePIDFile, it describes the process.
	Detail string `json:"detail,omitempty"`
	// Program is the name that the calling process gives itself.
	Program string `json:"program,omitempty"`
}

// Question asks the user whether a checkout may change protected files. Git waits for the answer.
type Question struct {
	ID      int      `json:"id"`
	Changes []Change `json:"changes"`
}

// Change is one protected file in a Question.
type Change struct {
	Path string `json:"path"`
	// Old and New are nil where there is no file. For a symlink they have its target.
	Old     []byte `json:"old"`
	New     []byte `json:"new"`
	Symlink bool   `json:"symlink,omitempty"`
	// BecomesExecutable is set if the new file can be run, and the old one could not.
	BecomesExecutable bool `json:"becomes_executable,omitempty"`
}
