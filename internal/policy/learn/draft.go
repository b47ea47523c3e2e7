package learn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/host/profile"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/proxy"
	"github.com/lnk-sandbox/lnk/spec"
)

const preface = "# Drafted by `lnk sandbox learn`. The command chose what to ask for, so read it all\n" +
	"# before you name this file with --sandbox-file, or run `lnk sandbox trust`.\n"

// FileRefusal is a file operation that the run was refused. Grant is zero if no grant would allow it.
type FileRefusal struct {
	Op, Path, Reason, Remedy string
	Grant                    spec.Grant
}

// Draft returns the policy that the run had, with the hosts and ports that it lacked. Paths, programs, guesses and
// requests that the policy excludes on purpose appear only in comments. traced says that files has the refused reads too.
func (r *Recorder) Draft(refusals []proxy.Refusal, files []FileRefusal, traced bool) ([]byte, error) {
	var ruledOut []spec.Grant
	var noGrant []string
	for _, refusal := range refusals {
		switch refusal.Grant.Key {
		case spec.KeyHosts, spec.KeyTCP, spec.KeyPorts, spec.KeyLANHosts:
			r.AddHost(refusal.Grant)
		case spec.KeyRequests:
			add(&ruledOut, refusal.Grant, maxHints)
		default:
			noGrant = append(noGrant, refusal.Host+": "+refusal.Reason)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readLine(string(r.partial))
	head := preface + comment("Added, since the command tried to reach it:", describe(r.hosts))
	head += comment("Not added, though each has some of those hosts, and others that the same tool may need:", r.fittingProfiles())
	if r.tooMany {
		head += fmt.Sprintf("#\n# It tried more than these %d, and the rest were refused and are left out.\n", maxHosts)
	}
	head += comment("Not added, since its host's request rules leave it out:", describe(ruledOut))
	tried, noGrantPaths := r.describeFiles(files)
	head += comment("Not added, though the command tried to use it; add those that it should have:", tried)
	guesses := slices.DeleteFunc(slices.Clone(r.hints), func(g spec.Grant) bool {
		return traced && g.Key != spec.KeyPorts || slices.Contains(r.hosts, g)
	})
	head += comment("Not added, since only its error messages suggest it:", describe(guesses))
	if flags := strings.Join(r.defaultFlags(), ", "); flags != "" { // their values may be private
		head += comment("Not added, and with --sandbox-file only their restrictions apply:", []string{"your own defaults for " + flags + ", which `lnk sandbox defaults` lists"})
	}
	head += comment("Refused, and no grant would help:", noGrant)
	head += comment("Refused, with no grant to suggest:", noGrantPaths)
	file, err := r.base(head + "\nversion = 1\n")
	if err != nil {
		return nil, err
	}
	if file, err = file.Allow(r.OS, append(r.extraGrants(file), r.hosts...)...); err != nil {
		return nil, err
	}
	return file.Bytes(), nil
}

// fittingProfiles returns the line of a sandbox.toml for each profile that has one of the recorded hosts.
func (r *Recorder) fittingProfiles() (lines []string) {
	for _, p := range profile.At(r.Home, r.Project).Fitting(r.hosts) {
		lines = append(lines, fmt.Sprintf("profiles = [%q] (%s)", p.Name, p.Description))
	}
	return lines
}

// base returns a file with the run's mode, without the parts of the mode that the run had turned off.
func (r *Recorder) base(head string) (*spec.File, error) {
	if r.Spec.Mode != "" {
		head += fmt.Sprintf("mode = %q\n", r.Spec.Mode)
	}
	file, err := spec.Parse("the draft", []byte(head))
	if err != nil {
		return nil, err
	}
	return file.Deny(r.OS, slices.DeleteFunc(file.For(r.OS).Grants(), func(g spec.Grant) bool {
		turnedOff := g.Key == spec.KeyToolchains && !r.Spec.Files.Toolchains || g.Key == spec.KeyCommands && !r.Spec.Commands.Any()
		return !turnedOff
	})...)
}

// extraGrants returns the run's grants that base lacks.
func (r *Recorder) extraGrants(base *spec.File) (grants []spec.Grant) {
	have := map[string]bool{}
	for _, grant := range base.For(r.OS).Anchor(r.Project, string(r.Home)).Grants() {
		have[grant.String()] = true
	}
	for _, grant := range r.Spec.Grants() {
		// An untrusted file's write opened no protected path, and the draft's would.
		if have[grant.String()] || grant.Key == spec.KeyWrite && r.View.At(grant.Value) == oci.Protect {
			continue
		}
		if grant.Key.IsPath() {
			grant.Value = r.portablePath(grant.Value)
		}
		grants = append(grants, grant)
	}
	return grants
}

func (r *Recorder) defaultFlags() (flags []string) {
	for _, grant := range r.Defaults {
		flags = append(flags, grant.Key.Flag())
	}
	slices.Sort(flags)
	return slices.Compact(flags)
}

// describeFiles returns a line for each grant that the run lacked, and for each refusal that has no grant.
func (r *Recorder) describeFiles(refusals []FileRefusal) (grants, noGrant []string) {
	for _, refusal := range refusals {
		grant := refusal.Grant
		if grant.Key != spec.KeyCommands {
			grant.Value = r.portablePath(grant.Value)
		}
		list, line := &grants, fmt.Sprintf("%s (%s; %s)", grant, refusal.Reason, refusal.Remedy)
		if grant.Key == "" {
			list, line = &noGrant, fmt.Sprintf("%s %s: %s; %s", refusal.Op, sanitize.Word(r.portablePath(refusal.Path)), refusal.Reason, refusal.Remedy)
		} else if refusal.Remedy == "" {
			line = fmt.Sprintf("%s (%s)", grant, grant.Opens())
		}
		if !slices.Contains(*list, line) {
			*list = append(*list, line)
		}
	}
	return truncate(grants), truncate(noGrant)
}

func truncate(lines []string) []string {
	if len(lines) <= maxHints {
		return lines
	}
	return append(lines[:maxHints], fmt.Sprintf("and %d more, which `lnk sandbox log` lists", len(lines)-maxHints))
}

func describe(grants []spec.Grant) (lines []string) {
	for _, grant := range grants {
		lines = append(lines, fmt.Sprintf("%s (%s)", grant, grant.Opens()))
	}
	return lines
}

func comment(title string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	text := "#\n# " + title + "\n"
	for _, line := range lines {
		text += "#   " + sanitize.Line(line) + "\n"
	}
	return text
}
