// Package protected lists the paths through which a write inside a sandbox
// would run code outside it later.
package protected

// Entry is a path that stays read-only at the root of every writable folder,
// unless a write names it exactly.
type Entry struct {
	Path   string // relative to the writable folder
	Folder bool
	// InPart marks a folder that holds git folders, which commits write to:
	// only the hooks, config and pointer files of each are protected.
	InPart bool
}

// Always lists them. Besides these, .git itself can't be moved or replaced.
func Always() []Entry {
	return []Entry{
		{Path: ".git/hooks", Folder: true},
		{Path: ".git/config"},
		{Path: ".git/config.worktree"},
		{Path: ".git/commondir"},
		{Path: ".git/info", Folder: true},
		{Path: ".git/modules", Folder: true, InPart: true},
		{Path: ".git/worktrees", Folder: true, InPart: true},
		{Path: ".claude", Folder: true},
		{Path: ".codex", Folder: true},
		{Path: ".envrc"},
		{Path: ".husky", Folder: true},
		{Path: ".idea", Folder: true},
		{Path: ".larik", Folder: true},
		{Path: ".mcp.json"},
		{Path: ".vscode", Folder: true},
		{Path: "sandbox.toml"},
	}
}
