package agent

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/spec"
)

// Change is what a start or a switch changes. The zero Change changes nothing.
type Change struct {
	Settings []Setting
	Harness  string // a harness to switch to
	Home     string // a folder to make its Home
	Policy   string // a sandbox file to copy in
	// Login, unless nil, is the kind of login to use from now on. "" is any.
	Login *LoginKind
}

// draft is an agent with a Change applied in memory, so that lnk can check it and ask for consent before anything is written.
type draft struct {
	*Agent

	diff         spec.Diff // what a new sandbox file opens and closes
	settings     []Setting
	newPolicy    bool
	oldPolicy    []byte // as read, to notice an edit made meanwhile
	savedNotices []string
}

// newDraft opens the agent called name with change applied.
func newDraft(h Handle, change Change, notice func(string)) (*draft, error) {
	a, err := Open(h, notice)
	if err != nil && change.Policy != "" { // a valid file may replace a broken one
		a, err = OpenSettings(h, notice)
		if err == nil {
			a.stored = true
			a.policy, err = spec.Parse(a.PolicyPath(), nil)
		}
	}
	if err != nil {
		return nil, err
	}
	d := &draft{Agent: a, settings: change.Settings}
	d.oldPolicy, _ = store.ReadFile(a.PolicyPath(), spec.MaxSize)
	before := a.Spec()
	if change.Home != "" {
		home, err := a.checkHome(change.Home)
		if err != nil {
			return nil, err
		}
		d.settings = append(slices.Clip(d.settings), Set(KeyHome, home))
	}
	if a.choosesLogin = change.Login != nil; a.choosesLogin {
		d.settings = append(slices.Clip(d.settings), Set(KeyLogin, string(*change.Login)))
	}
	old := a.Config
	if _, a.Config, err = a.configWith(d.settings); err != nil {
		return nil, err
	}
	switch {
	case change.Policy != "":
		a.policy, d.savedNotices, err = a.readAnyFormat(change.Policy)
		d.newPolicy = true
	case !a.stored:
		return d, a.useDefaultPolicy()
	case old.Home == "" && a.Config.Home != "" && slices.Equal(before.Files.Write, []spec.Path{Work}),
		// The file gets the default that it would have had if the harness had been chosen first.
		old.Harness == harness.Link && a.Config.Harness != harness.Link && a.Config.Home == "" && a.hasDefaultWrite():
		a.policy, err = a.writingAllOfHome()
		d.newPolicy = true
	}
	if err != nil {
		return nil, err
	}
	d.diff = spec.CompareAt(before, a.Spec(), a.Home(), string(a.User))
	return d, nil
}

// checkHome returns what to store for dir as the agent's Home.
func (a *Agent) checkHome(dir string) (string, error) {
	dir, err := filepath.Abs(string(spec.Path(dir).Anchor("", string(a.User))))
	if err != nil {
		return "", err
	}
	if abspath.Follow(dir) == abspath.Follow(a.Dir("Home")) {
		return "", nil
	}
	return abspath.Follow(dir), a.usableAsHome(dir)
}

func (a *Agent) usableAsHome(dir string) error {
	fix := fmt.Sprintf("name a project's folder with `lnk agent start --home DIR%s`, or %s for the one that lnk keeps", a.Flag(), a.Dir("Home"))
	link, planted := host.UntrustedSymlink(a.User, string(a.User), dir)
	switch info, err := os.Stat(dir); {
	case err != nil || !info.IsDir():
		return fault.New(fault.Usage, "%s can't be the Home of %s: it is not a folder", dir, a.Name).Fix("%s", fix)
	case abspath.Within(string(a.User), abspath.Follow(dir)):
		return fault.New(fault.Usage, "%s can't be the Home of %s: it contains your whole home folder", dir, a.Name).Fix("%s", fix)
	case a.isStatePath(abspath.Follow(dir)):
		return fault.New(fault.Usage, "%s can't be the Home of %s: it is lnk's own, or another agent's", dir, a.Name).Fix("%s", fix)
	case planted:
		return fault.New(fault.Usage, "%s can't be the Home of %s: a sandbox could have planted the symlink %s", dir, a.Name, link).
			Fix("if you mean %s, name that with `lnk agent start --home DIR%s`", abspath.Follow(dir), a.Flag())
	}
	return nil
}

// save writes the change. A sandbox file that is replaced is kept as a backup.
func (d *draft) save() error {
	unlock, err := d.lockFiles()
	if err != nil {
		return err
	}
	defer unlock()
	if err := d.makeFolders(); err != nil {
		return err
	}
	text, _, err := d.configWith(d.settings)
	if err == nil && d.newPolicy {
		err = d.savePolicy()
	}
	if err != nil || len(d.settings) == 0 && exists(d.configPath()) {
		return err
	}
	return cantWrite(d.Name, store.WriteFile(abspath.Follow(d.configPath()), text))
}

func (d *draft) savePolicy() error {
	now, readErr := store.ReadFile(d.PolicyPath(), spec.MaxSize)
	if !bytes.Equal(now, d.oldPolicy) {
		return fault.New(fault.Refused, "%s changed meanwhile", d.PolicyPath()).Fix("run the command again")
	}
	if readErr == nil && bytes.Equal(now, d.policy.Bytes()) {
		return nil
	}
	if d.stored {
		backup, err := d.backUpPolicy()
		if err != nil {
			return err
		}
		d.savedNotices = append(d.savedNotices, "the sandbox file it had is kept as "+backup)
	}
	if err := d.writePolicy(d.policy); err != nil {
		return err
	}
	d.Notices(append(describe(d.diff), d.savedNotices...))
	return nil
}

// describe returns a line for each grant that diff opens, and one for each key in which it closes some.
func describe(diff spec.Diff) (lines []string) {
	for _, change := range diff.Opens {
		if change.Removed {
			lines = append(lines, "drops "+change.Grant.String()+", and so allows "+change.Example)
		} else {
			lines = append(lines, "opens "+change.Grant.String()+": "+change.Grant.Opens())
		}
	}
	var closed []spec.Grant
	for i, change := range diff.Closes {
		closed = append(closed, change.Grant)
		if i+1 == len(diff.Closes) || diff.Closes[i+1].Grant.Key != change.Grant.Key {
			verb := "narrows it with "
			if !narrows(change.Grant) {
				verb = "closes "
			}
			lines, closed = append(lines, verb+summarise(closed)), nil
		}
	}
	return lines
}
