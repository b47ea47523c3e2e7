package advice

import (
	"path"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
)

// Concern says how likely a refusal is to matter.
type Concern int

// The concerns, from the greatest to the least.
const (
	// Always is for a change that was lost, even if the command succeeded.
	Always Concern = iota
	// OnFailure is for what programs often try, and can do without.
	OnFailure
	// Routine is for what nearly every run of some program tries.
	Routine
)

const (
	// routineSystemReads are what the C library, shells and common runtimes look for as they start.
	routineSystemReads = `/sys /run/systemd /run/nscd /var/lib/sss /var/cache/nscd /var/cache/fontconfig /var/db /etc/ld.so.preload
		/etc/locale.alias /etc/locale.conf /etc/default/locale /etc/timezone /etc/host.conf /etc/gai.conf /etc/hostname /etc/machine-id
		/etc/selinux /etc/login.defs /etc/shells /etc/profile /etc/profile.d /etc/bash_completion /etc/bash_completion.d /etc/zsh
		/etc/gitconfig /etc/gitattributes /etc/gnutls /etc/gcrypt /etc/gss /etc/krb5.conf /etc/ldap /etc/lsb-release /etc/wgetrc /etc/xdg
		/etc/debuginfod /etc/magic /etc/vim /etc/nanorc`
	// routineHomeReads are the settings of shells and terminals, and git's and pip's, which lnk passes on by itself.
	routineHomeReads = `.bashrc .bash_profile .bash_login .bash_logout .bash_history .profile .zshrc .zshenv .zprofile .inputrc .terminfo
		.gitconfig .config/git .lesshst .viminfo .python_history .node_repl_history .config/go/telemetry .local/lib .config/pip`
)

// concernOf is for all but a traced read.
func (a *Advisor) concernOf(e event.Event) Concern {
	switch {
	case e.Op.OnlyReads(), e.Rule == rules.NeedsRoot:
		return OnFailure
	// Git and shells often exit with 0 after a write to a protected path has failed.
	case !isUnseen(e.Rule) && e.Rule != rules.ReadOnly:
		return Always
	case isBytecode(e.Path):
		return Routine
	// A program copies what it can't link, and `git status` does without its lock.
	case e.Op == rules.HardLink, e.Op == rules.ChangeMetadata, isGitLock(e.Path),
		isCache(e.Path), isTemporary(path.Base(e.Path)), withinAny(e.Path, "/", systemFolders+" /sys /run "+sandboxFolders):
		return OnFailure
	}
	return Always
}

func isBytecode(name string) bool { return strings.Contains(name+"/", "/__pycache__/") }

func isGitLock(name string) bool {
	return strings.Contains(name, dotGit+"/") && strings.HasSuffix(name, rules.LockSuffix)
}

func isTemporary(name string) bool {
	return strings.HasPrefix(strings.TrimPrefix(name, "."), "tmp") || strings.HasSuffix(name, ".tmp")
}

func isCache(name string) bool {
	return strings.Contains(name, "/go/pkg/") || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return slices.Contains([]string{"cache", "Caches", ".cache", ".ccache", ".npm"}, part) || strings.HasPrefix(part, ".") && strings.HasSuffix(part, "cache")
	})
}

func (a *Advisor) isRoutineRead(name string) bool {
	home := string(a.Home)
	// Programs make sure of these folders on their way to something inside.
	isOnTheWay := slices.Contains([]string{".config", ".local", ".local/share", ".local/state", ".local/bin"}, strings.TrimPrefix(name, home+"/"))
	return isOnTheWay || isBytecode(name) || withinAny(name, "/", routineSystemReads) || withinAny(name, home, routineHomeReads)
}
