package agent

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/harness"
	"github.com/lnk-sandbox/lnk/internal/protected"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

//go:embed default.toml
var defaultPolicy string

var errOlderFormat = errors.New("the sandbox file is in the older format")

// ollamaPort counts as a model's port whatever the agent's model is.
const ollamaPort = "11434"

// Spec is the agent's own grants on this system, as its file spells them.
func (a *Agent) Spec() spec.Spec { return a.policy.For(a.OS) }

// HasPolicy reports whether the agent has a sandbox file. Without one, Link's is used.
func (a *Agent) HasPolicy() bool { return a.stored }

func (a *Agent) readPolicy() error {
	text, err := state.ReadFile(a.PolicyPath(), spec.MaxSize)
	_, linkErr := os.Lstat(a.PolicyPath())
	// A link that leads nowhere is a file gone missing, and Link's may be wider than it was.
	a.stored = !errors.Is(err, fs.ErrNotExist) || linkErr == nil
	switch {
	case !a.stored:
		return a.useDefaultPolicy()
	case err != nil:
		return fault.New(fault.InvalidSpec, "can't read the grants of %s: %w", a.Name, err).
			Fix("restore the file, or remove it to use Link's")
	}
	if a.policy, err = spec.Parse(a.PolicyPath(), text); err == nil {
		return nil
	}
	if migrated, _, olderErr := spec.Migrate(a.PolicyPath(), text); migrated != nil || olderErr != nil {
		return cmp.Or(olderErr, errOlderFormat)
	}
	return err
}

func (a *Agent) useDefaultPolicy() (err error) {
	text := defaultPolicy
	if a.Config.Home != "" {
		text = strings.Replace(text, `write = ["work"]`, `write = ["."]`, 1)
	}
	a.policy, err = spec.Parse(a.PolicyPath(), []byte(text))
	return err
}

// readAnyFormat parses a sandbox file, translating one in the older format. It
// takes a pipe too, as from `--sandbox <(git show main:sandbox.toml)`.
func readAnyFormat(path string) (file *spec.File, notices []string, err error) {
	var text []byte
	source, err := os.Open(path)
	if err == nil {
		defer source.Close()
		text, err = io.ReadAll(io.LimitReader(source, spec.MaxSize+1))
	}
	if err != nil {
		return nil, nil, fault.New(fault.InvalidSpec, "can't read the sandbox file: %w", err).Fix("name a sandbox.toml")
	}
	migrated, notices, err := spec.Migrate(path, text)
	if err != nil {
		return nil, nil, err
	}
	if migrated != nil {
		text = migrated
	}
	file, err = spec.Parse(path, text)
	return file, notices, err
}

func (a *Agent) migrate() error {
	file, notices, err := readAnyFormat(a.PolicyPath())
	if err != nil {
		return err
	}
	backup, err := a.backUpPolicy()
	if err != nil {
		return err
	}
	if err := a.writePolicy(file); err != nil {
		return err
	}
	a.Notice(fmt.Sprintf("%s named permissions, as an older Link did, and now says the same in sections; the old file is %s", a.PolicyPath(), backup))
	for _, notice := range notices {
		a.Notice(notice)
	}
	return nil
}

// backUpPolicy copies the sandbox file to a name that no earlier backup has.
func (a *Agent) backUpPolicy() (string, error) {
	text, err := state.ReadFile(a.PolicyPath(), spec.MaxSize)
	if err != nil {
		return "", err
	}
	backup := a.PolicyPath() + ".bak"
	for n := 2; exists(backup); n++ {
		backup = a.PolicyPath() + ".bak" + strconv.Itoa(n)
	}
	return backup, state.WriteFile(backup, text)
}

// writePolicy keeps a link in the file's place, as a manager of dotfiles makes one.
func (a *Agent) writePolicy(file *spec.File) error {
	if err := a.makeFolders(); err != nil {
		return err
	}
	if err := state.WriteFile(realPath(a.PolicyPath()), file.Bytes()); err != nil {
		return err
	}
	a.policy, a.stored = file, true
	return nil
}

// checkPolicy refuses the lines that are valid in a spec, and not in this agent's.
func (a *Agent) checkPolicy(file *spec.File) error {
	for _, system := range []spec.OS{spec.Linux, spec.MacOS} {
		s := file.For(system)
		for _, grant := range s.Grants() {
			if err := a.checkGrant(grant, s, system == a.OS); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkGrant checks one grant of s. Only for this system can it look at the disk.
func (a *Agent) checkGrant(g spec.Grant, s spec.Spec, here bool) error {
	refuse := func(cause, remedy string) error {
		if g.Origin.Line == 0 {
			g.Origin = spec.Origin{} // it is the flag, which the cause names
		}
		return &spec.Error{Origin: g.Origin, Cause: g.String() + ": " + cause, Remedy: remedy}
	}
	if g.Key == spec.KeyPorts && (g.Value == ollamaPort || g.Value == strconv.Itoa(int(a.Config.ModelPort))) {
		return refuse("that is a model's port, and an agent's model is its own",
			fmt.Sprintf("`lnk agent use --model-port %s%s` opens it for the harness alone", g.Value, a.Flag()))
	}
	if g.Key != spec.KeyWrite && g.Key != spec.KeyRead {
		return nil
	}
	const unseen = "that is a folder it doesn't see"
	const seen = `name work, memory, instructions, skills, chats, "." for all of Home, or a path of yours from / or ~`
	switch top := topFolder(g.Value); {
	case top == "..":
		return refuse(unseen, seen)
	case top == Chats && g.Key == spec.KeyWrite:
		return refuse("chats is written only by its harness", "put it under read")
	case isOwnFolder(top), top == ".":
		return nil
	case top != "" && slices.Contains(s.Files.Write, ".") && !opensProtected(g):
		return refuse(`beside write = ["."], which is the whole of Home, only instructions, skills and chats are named`,
			"leave it out; --protect keeps a part of Home read-only")
	case !here:
		return nil
	}
	path := realPath(a.locate(g.Value))
	switch top := topFolder(g.Value); {
	case top != "" && !oci.Within(path, realPath(a.Home())):
		return refuse(unseen+": a link leads out of Home, to "+path, "remove the link, or grant that path by its own name")
	case a.isLnksOwn(path):
		return refuse(unseen+": it is lnk's own, or another agent's", seen)
	case top != Work && top != Memory && !exists(path) && !opensProtected(g):
		return refuse(unseen+": there is no "+path, seen)
	}
	return nil
}

func (a *Agent) isLnksOwn(path string) bool {
	closed := []string{realPath(a.User.State()), realPath(a.User.Agents()), realPath(a.User.Sandboxes())}
	return harness.WithinAny(path, closed) && !oci.Within(path, realPath(a.Dir("Home")))
}

// opensProtected reports whether g names a path of Home that is read-only unless named.
func opensProtected(g spec.Grant) bool {
	return g.Key == spec.KeyWrite &&
		slices.ContainsFunc(protected.Always(), func(p protected.Entry) bool { return p.Path == g.Value })
}

// topFolder returns the first element of a relative path, and "" for any other.
func topFolder(path string) string {
	if strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~") {
		return ""
	}
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "./"), "/")
	return top
}

func isOwnFolder(name string) bool { return name == Instructions || name == Skills || name == Chats }

// locate returns where a path of the agent's sandbox file lies.
func (a *Agent) locate(path string) string {
	if isOwnFolder(topFolder(path)) {
		return a.Own(filepath.FromSlash(path))
	}
	return string(spec.Path(path).Anchor(a.Home(), string(a.User)))
}
