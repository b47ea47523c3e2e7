package advice

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/protected"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/spec"
)

const dotGit = ".git"

const (
	notGranted  = "it is not granted"
	doItOutside = "do that outside the sandbox"
)

// Explain advises on an event of the kind Refused. It returns false if the operation would have failed outside too, because the path is missing.
func (a *Advisor) Explain(e event.Event) (Advice, bool) {
	if !path.IsAbs(e.Path) {
		return Advice{}, false
	}
	e.Path = path.Clean(e.Path)
	if a.Blind && (e.Rule == rules.Hidden || isUnseen(e.Rule) && !e.Op.OnlyReads()) {
		advice := a.explain(e)
		advice.Concern = a.concernOf(e)
		return advice, !a.isOwnFolder(e.Rule, e.Path)
	}
	if a.isMountedOnDemand(e.Path) && isUnseen(e.Rule) {
		return Advice{Op: e.Op, Path: e.Path, Reason: notGranted, Remedy: "if you mean it to be used, grant its folder", Concern: OnFailure}, true
	}
	if e.Op.OnlyReads() && isUnseen(e.Rule) {
		return a.explainTracedRead(e)
	}
	mustExist := e.Path
	if e.Op.Creates() {
		mustExist = path.Dir(e.Path)
	}
	if (isUnseen(e.Rule) || e.Rule == rules.Hidden && e.Op.OnlyReads()) && !exists(mustExist) && !a.isInImage(mustExist) {
		return Advice{}, false
	}
	advice := a.explain(e)
	advice.Concern = a.concernOf(e)
	return advice, true
}

// isUnseen reports whether the sandbox sees nothing of the host's path under this rule.
func isUnseen(rule rules.Rule) bool {
	return rule == rules.NotGranted || rule == rules.AboveGrant || rule == rules.Private || rule == rules.PersistentHome
}

// isOwnFolder guesses, without a look at the host, whether a path means the sandbox's own /tmp or HOME rather than the host's file there.
func (a *Advisor) isOwnFolder(rule rules.Rule, name string) bool {
	return rule == rules.PersistentHome || rule == rules.Private && !abspath.Within(name, string(a.Home))
}

func (a *Advisor) isInImage(name string) bool {
	return a.current.hasImage() && exists(a.current.inImage(name))
}

func (a *Advisor) explain(e event.Event) Advice {
	var advice Advice
	switch {
	case e.Rule == rules.Hidden:
		advice = a.explainHidden(e)
	case e.Rule == rules.LivePIDFile:
		advice = Advice{Reason: "it is the pid file of " + e.Detail, Remedy: "stop that process first, or remove the file outside the sandbox"}
	case e.Rule == rules.NotListed:
		advice = explainNotListed(e)
	case e.Rule == rules.ListedProgram:
		advice = Advice{Reason: "[commands] allows " + sanitize.Word(e.Anchor) + ", so no other program may take its place", Grant: spec.Grant{Key: spec.KeyCommands, Value: string(spec.AnyCommand)}}
	case e.Rule == rules.NeedsRoot:
		advice = Advice{Reason: "only root may do that", Grant: asRoot()}
	case e.Rule == rules.NotGranted && !e.Op.OnlyReads() && a.changesImage(e):
		advice = a.explainReadOnlyImage()
	case e.Rule == rules.HomeSymlink:
		advice = Advice{Reason: "it leads to the granted " + sanitize.Word(e.Anchor) + ", and must stay in place", Remedy: "change what is in it, or grant the folder above it"}
	case e.Rule == rules.BesideHomeSymlink:
		advice = Advice{Reason: "its folder is not yours, and only leads to the granted " + sanitize.Word(e.Anchor), Remedy: "grant your own folder with --write, or write elsewhere"}
	case e.Rule == rules.HomeSymlinkCopy:
		advice = Advice{Reason: "it would be a symlink to " + sanitize.Word(e.Anchor) + ", and not a copy", Remedy: "end the source's name with a slash, or give its full path"}
	case e.Op.OnlyReads():
		advice = a.explainRead(e.Op, e.Path)
	case isUnseen(e.Rule) || e.Rule == rules.ReadOnly:
		advice = a.explainWrite(e)
	default:
		advice = a.explainProtected(e)
	}
	if a.RenderWith == nil {
		advice.Grant, advice.Remedy = spec.Grant{}, cmp.Or(advice.Remedy, doItOutside)
	}
	advice.Op, advice.Path = e.Op, e.Path
	return advice
}

func (a *Advisor) explainHidden(e event.Event) Advice {
	if hide, ok := a.grantAt(e.Anchor, spec.KeyHide); ok {
		return Advice{Reason: "it is hidden by " + hide.String(), Remedy: removal(hide)}
	}
	if a.isState(e.Path) {
		return Advice{Reason: "it is lnk's own state, which no sandbox may see", Remedy: doItOutside}
	}
	return Advice{Reason: "it is hidden", Remedy: doItOutside}
}

// removal is the remedy for a restriction, which no other flag overrules.
func removal(restriction spec.Grant) string {
	switch origin := restriction.Origin; {
	case origin.Implied == spec.ByTrust:
		return "that is no longer in " + origin.Source + ", so to allow it, run `lnk sandbox trust`"
	case origin.Source != "" && !strings.HasPrefix(origin.Source, "--"):
		return "to allow it, remove that from " + origin.String()
	}
	return "to allow it, leave that flag out"
}

func explainNotListed(e event.Event) Advice {
	program := e.Path
	if slices.Contains([]string{"/usr/local/bin", "/usr/bin", "/bin"}, path.Dir(program)) {
		program = path.Base(program)
	}
	advice := Advice{Reason: "[commands] does not list it", Remedy: "rename the program, and list it"}
	if grant, ok := parseGrant("command", program); ok && grant.Value != string(spec.AnyCommand) {
		advice.Grant, advice.Remedy = grant, ""
	}
	return advice
}

// explainTracedRead is for a path that the sandbox did not find. Most such paths exist nowhere.
func (a *Advisor) explainTracedRead(e event.Event) (Advice, bool) {
	name, homePath := e.Path, ""
	if home := a.current.home(); home != "" && home != string(a.Home) && abspath.Within(name, home) {
		name, homePath = path.Join(string(a.Home), strings.TrimPrefix(name, home)), e.Path
	}
	info, err := os.Stat(name)
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() || withinAny(name, "/", sandboxFolders) {
		return Advice{}, false
	}
	// An image has a system of its own, to which the host's files would not belong.
	if a.current.hasImage() && withinAny(name, "/", systemFolders) {
		return Advice{}, false
	}
	advice := Advice{Reason: notGranted, Remedy: "programs look for it routinely, and do without it", Concern: Routine}
	switch {
	case a.isRoutineRead(name) || homePath != "" && isCache(name):
	case homePath != "":
		advice = a.explainRead(e.Op, name)
		advice.Reason = "the command looked for it in HOME, which is the sandbox's own"
	default:
		advice = a.explainRead(e.Op, name)
	}
	advice.Op, advice.Path, advice.homePath = e.Op, name, homePath
	return advice, true
}

func (a *Advisor) explainRead(op rules.Op, name string) Advice {
	advice := Advice{Reason: notGranted, Concern: OnFailure}
	if advice.Remedy = a.objectionToReading(name); advice.Remedy != "" {
		return advice
	}
	if advice.Grant = a.firstThatAllows(op, name, isAllowed, name); advice.Grant.Key == "" {
		advice.Remedy = "copy it into the project, or " + doItOutside
	}
	return advice
}

// explainWrite is for a path outside the writable folders.
func (a *Advisor) explainWrite(e event.Event) Advice {
	advice := Advice{Reason: notGranted}
	target := a.folderToWrite(e)
	candidates := []string{target}
	if read, ok := a.grantAt(e.Anchor, spec.KeyRead, spec.KeyTeamRead); ok && e.Rule == rules.ReadOnly {
		advice.Reason = "it is granted only for reading"
		// A command that writes one file in a folder usually goes on to write others there.
		if read.Key == spec.KeyRead && a.objectionToWriting(e.Anchor) == "" {
			candidates = []string{e.Anchor, target}
		}
	} else if e.Rule == rules.ReadOnly {
		return Advice{Reason: "the system and your toolchains are read-only", Remedy: "install into the project or the sandbox's HOME, or " + doItOutside}
	}
	if advice.Remedy = cmp.Or(a.objectionToWriting(e.Path), a.objectionToWriting(candidates[0])); advice.Remedy != "" {
		return advice
	}
	if advice.Grant = a.firstThatAllows(e.Op, e.Path, isAllowedIfHarmless, candidates...); advice.Grant.Key == "" {
		advice.Remedy = "write in the project instead, or " + doItOutside
	}
	return advice
}

// folderToWrite returns the least that the operation needs. Within a repository's protected
// paths that is the repository, since a grant of one of those would also lift its protection.
func (a *Advisor) folderToWrite(e event.Event) string {
	target := e.Path
	isInPlace := e.Op == rules.Write || e.Op == rules.ChangeMetadata || e.Op == rules.MakeFolder && isFolder(target)
	if a.Blind && isUnseen(e.Rule) || !isInPlace || !exists(target) {
		target = path.Dir(target)
	}
	for _, dir := range pathAndParents(e.Path) {
		if name := path.Base(dir); name == dotGit || protected.IsToolName(name) {
			target = path.Dir(dir)
		}
	}
	return target
}

// explainProtected is for a path in a writable folder.
func (a *Advisor) explainProtected(e event.Event) Advice {
	if restriction, ok := a.grantAt(e.Anchor, spec.KeyProtect, spec.KeyRead); ok && e.Rule == rules.Protected {
		if restriction.Origin.Implied == spec.ByExtends {
			return Advice{Reason: withDetail("it is a part of the policy, through "+restriction.Origin.String(), e), Remedy: doItOutside}
		}
		return Advice{Reason: withDetail("it is kept read-only by "+restriction.String(), e), Remedy: removal(restriction)}
	}
	advice := Advice{Reason: withDetail(reasonFor(e), e), Remedy: doItOutside}
	if e.Rule != rules.ToolFile && e.Rule != rules.Protected && e.Rule != rules.LeadsToProtected && e.Rule != rules.TooLarge {
		advice.Remedy = "run that command outside the sandbox"
	}
	// A write of the policy would let the sandbox choose its own grants.
	if e.Anchor == "" || path.Base(e.Anchor) == protected.PolicyFile || a.objectionToOpening(e.Anchor) != "" {
		return advice
	}
	if advice.Grant = a.firstThatAllows(e.Op, e.Path, isAllowed, e.Anchor); advice.Grant.Key != "" {
		advice.Remedy = ""
	}
	return advice
}

func withDetail(reason string, e event.Event) string {
	if e.Detail == "" {
		return reason
	}
	return reason + ", and " + e.Detail
}

func reasonFor(e event.Event) string {
	name := sanitize.Word(path.Base(e.Anchor))
	switch e.Rule {
	case rules.ToolFile:
		switch path.Base(e.Anchor) {
		case protected.PolicyFile:
			return "a sandbox's policy is protected"
		case "HEAD":
			return "a HEAD there would make git take the folder for a repository"
		}
		return name + " is protected, since tools outside the sandbox run what it contains"
	case rules.GitConfig:
		return "git's config is protected"
	case rules.GitHook:
		return "git's hooks are protected, since git runs them outside the sandbox"
	case rules.GitPointer:
		return "what leads git to a repository is protected"
	case rules.GitInternal:
		return "what decides how git runs and where it writes is protected"
	case rules.OtherWorktree:
		return "it is git's record of the worktree " + sanitize.Word(e.Anchor) + ", which the sandbox can't write"
	case rules.LeadsToProtected:
		return "it leads to a hidden or protected path"
	case rules.OnGitRoute:
		return "git follows that path outside the sandbox, so it can't become a symlink"
	case rules.TooLarge:
		return fmt.Sprintf("it has more than %d entries to check", rules.MaxEntries)
	}
	if slices.Contains(host.Binaries(), e.Anchor) {
		return "lnk's own programs are protected"
	}
	return "it is protected"
}
