package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/harness"
	"github.com/lnk-sandbox/lnk/internal/placeholder"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/internal/secret"
	"github.com/lnk-sandbox/lnk/spec"
)

// Login is how a harness reaches its model in one launch. The zero Login is none.
type Login struct {
	Key   harness.Login // the key or token that it uses, if any
	Hosts []spec.Host   // its model's host comes first; none where lnk can't know
	About string        // names it for the user

	placeholder string // "" unless the proxy adds the key
}

// findKey returns the first of the harness's logins that has a value.
func (l *Launch) findKey() (key harness.Login, value string, err error) {
	for _, login := range l.Harness.Logins {
		value, found := l.Options.Spec.Env.Set[login.Variable]
		if !found {
			if value, _, err = secret.Lookup(l.Agent.User, login.Variable); err != nil {
				return harness.Login{}, "", err
			}
		}
		if value != "" {
			return login, value, nil
		}
	}
	return harness.Login{}, "", nil
}

// addLogin gives the harness its key: by the proxy, or, with consent, by its environment.
func (l *Launch) addLogin(answers harness.Answers) error {
	key, value, err := l.findKey()
	if err != nil {
		return err
	}
	s := l.Options.Spec
	_, isSet := s.Env.Set[key.Variable]
	passed := isSet || slices.Contains(s.Env.Pass, key.Variable)
	keyInside := Need{Need: harness.KeyInsideNeed(), Standing: standingIn(answers, harness.KeyInsideNeed())}
	if value != "" && !passed && l.mayUseHostNetwork() {
		l.Needs = append(l.Needs, keyInside)
	}
	uses := func(where string) {
		l.Login = Login{Key: key, Hosts: key.Hosts, About: strings.TrimSpace(fmt.Sprintf("%s %s; %s", key.Variable, inBrackets(key.About), where))}
	}
	switch {
	case value == "" || s.Network.Mode == spec.NetworkHost && !passed && keyInside.Standing != Allowed:
		l.withoutKey()
	case passed:
		uses("your --env lets its value into the sandbox")
	case s.Network.Mode == spec.NetworkHost:
		uses("its value is inside the sandbox, which has no proxy")
		l.Options.Env[key.Variable] = value
	case s.Secrets[key.Variable] != nil: // the user chose its hosts
		uses("the proxy adds its value")
		l.Login.Hosts, l.Login.placeholder = s.Secrets[key.Variable], placeholder.For(key.Variable, len(value))
	default:
		uses("the proxy adds its value")
		l.Login.placeholder = placeholder.For(key.Variable, len(value))
		grants, err := key.Grants()
		if err != nil {
			return err
		}
		return l.Grant("its login", grants...)
	}
	return nil
}

func inBrackets(text string) string {
	if text == "" {
		return "(a key)"
	}
	return "(" + text + ")"
}

func (l *Launch) withoutKey() {
	switch port := l.Agent.Config.ModelPort; {
	case l.Harness.SignedIn(l.Options.Home):
		l.Login = Login{Hosts: l.Harness.SignIn.Hosts, About: "its own sign-in, kept in " + l.Options.Home}
	case port != 0:
		l.Login = Login{About: fmt.Sprintf("none, for the model on port %d of this machine", port)}
	}
}

// mayUseHostNetwork also counts a need that is about to be asked, so that one table shows both.
func (l *Launch) mayUseHostNetwork() bool {
	return l.Options.Spec.Network.Mode == spec.NetworkHost ||
		slices.ContainsFunc(l.Needs.That(Unasked).Required(), func(n Need) bool { return isHostMode(n.Grant) })
}

// checkLogin refuses a harness that needs a login, has none, and has no terminal to sign in on.
func (l *Launch) checkLogin() error {
	h := l.Harness
	at := slices.IndexFunc(l.Needs, func(n Need) bool { return n.Risk == harness.KeyInside })
	if l.Login.About != "" || len(h.Logins) == 0 || at >= 0 && l.Needs[at].Standing == Unasked {
		return nil
	}
	var fixes []string
	if at >= 0 {
		fixes = append(fixes, "let its key in with `"+HarnessCommand("allow", l.Needs[at], h.Name)+"`")
	} else {
		variables := make([]string, len(h.Logins))
		for i, login := range h.Logins {
			variables[i] = login.Variable
		}
		fixes = append(fixes, "set "+strings.Join(variables, " or ")+" in your shell, or store it with `lnk secret set NAME`")
	}
	if len(h.SignIn.Command) > 0 {
		words := make([]string, len(h.SignIn.Command))
		for i, word := range h.SignIn.Command {
			words[i] = plain.Word(word)
		}
		fixes = append(fixes, fmt.Sprintf("sign in with `lnk agent harness run --harness %s%s -- %s`", h.Name, l.Agent.Flag(), strings.Join(words, " ")))
	}
	return fault.New(fault.MissingSecret, "%s has no login for its model", h.Name).Fix("%s", strings.Join(fixes, "; or "))
}

// ModelWarning says so when the agent's hosts leave out its model's, and is otherwise "".
func (l *Launch) ModelWarning() string {
	s, hosts := l.Options.Spec, l.Login.Hosts[:min(1, len(l.Login.Hosts))]
	if l.Login.About == "" { // any of its logins may yet be used
		for _, login := range l.Harness.Logins {
			hosts = append(hosts, login.Hosts[0])
		}
	}
	reached := func(host spec.Host) bool {
		name, exact := host.Exact()
		return !exact || slices.ContainsFunc(s.Internet.Hosts, func(h spec.Host) bool { return h.Matches(name) }) ||
			slices.ContainsFunc(s.Internet.Requests, func(r spec.Request) bool { return r.Host.Matches(name) }) ||
			slices.ContainsFunc(s.LAN.Hosts, func(h spec.LANHost) bool { return h.Matches(name, 443) })
	}
	if len(hosts) == 0 || s.Network.Mode == spec.NetworkHost || slices.ContainsFunc(hosts, reached) {
		return ""
	}
	return fmt.Sprintf("%s can't reach its model: %s is not among its hosts (lnk agent allow --internet-host %s%s)",
		l.Agent.Name, hosts[0], hosts[0], l.Agent.Flag())
}
