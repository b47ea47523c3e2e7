package harness

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/spec"
)

// KeyInside is the risk that lnk adds when no proxy is there to hold a key.
const KeyInside = "key-inside"

// Need is one thing that a harness asks for beyond Link's defaults: a grant, or a risk.
type Need struct {
	Grant    spec.Grant
	Risk     string
	Why      string
	Optional bool // it can run without

	opens   string
	on, off Setup
}

// KeyInsideNeed is what a harness needs to use a key on the host's network.
func KeyInsideNeed() Need {
	return Need{
		Risk:  KeyInside,
		opens: "its model's key, to all that runs in its sandbox",
		Why:   "with --network-mode host no proxy can add the key for it",
	}
}

// String is the need as allow and deny take it: a flag, or a risk's name.
func (n Need) String() string {
	if n.Risk != "" {
		return n.Risk
	}
	return n.Grant.String()
}

// Opens says in plain words what the need lets the harness do.
func (n Need) Opens() string {
	if n.Risk != "" {
		return cmp.Or(n.opens, "a risk of its own")
	}
	return n.Grant.Opens()
}

// Answers holds what the user said to each need of one harness, by Need.String.
// A need that is absent was never asked.
type Answers map[string]bool

const answersVersion = 1

type answersFile struct {
	Version int     `json:"version"`
	Answers Answers `json:"answers"`
}

func answersPath(home state.Home, name string) string { return home.State("answers", name+".json") }

// ReadAnswers returns the answers kept for the harness called name.
func ReadAnswers(home state.Home, name string) (Answers, error) {
	path := answersPath(home, name)
	data, err := state.ReadFile(path, spec.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return Answers{}, nil
	}
	var file answersFile
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	switch {
	case file.Version > answersVersion:
		return nil, fault.New(fault.BadState, "%s has version %d, and this lnk reads version %d", path, file.Version, answersVersion).
			Fix("upgrade lnk")
	case err != nil:
		return nil, fault.New(fault.BadState, "can't read the answers in %s: %w", path, err).
			Fix("forget them with `lnk agent harness reset --harness %s`", name)
	case file.Answers == nil:
		return Answers{}, nil
	}
	return file.Answers, nil
}

// Record adds answers to those kept for the harness called name.
func Record(home state.Home, name string, answers Answers) error {
	if len(answers) == 0 {
		return nil
	}
	return rewriteAnswers(home, name, func() (Answers, error) {
		kept, err := ReadAnswers(home, name)
		if err != nil {
			return nil, err
		}
		for need, yes := range answers {
			kept[need] = yes
		}
		return kept, nil
	})
}

// Forget drops every answer kept for the harness called name.
func Forget(home state.Home, name string) error {
	return rewriteAnswers(home, name, func() (Answers, error) { return Answers{}, nil })
}

func rewriteAnswers(home state.Home, name string, next func() (Answers, error)) error {
	unlock, err := state.Lock(home.State("answers", name+".lock"))
	if err != nil {
		return err
	}
	defer unlock()
	answers, err := next()
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(answersFile{answersVersion, answers}, "", "  ")
	if err != nil {
		return err
	}
	return state.WriteFile(answersPath(home, name), append(data, '\n'))
}

// Named returns the needs that a user's risks and flags name, and refuses any
// that h does not ask for.
func (h *Harness) Named(home state.Home, risks []string, grants []spec.Grant) ([]string, error) {
	all := h.Needs
	if len(h.Logins) > 0 {
		all = append(slices.Clip(all), KeyInsideNeed())
	}
	var wanted []Need
	for _, risk := range risks {
		wanted = append(wanted, Need{Risk: risk})
	}
	for _, grant := range grants {
		wanted = append(wanted, Need{Grant: grant})
	}
	names := make([]string, len(wanted))
	for i, want := range wanted {
		at := slices.IndexFunc(all, func(need Need) bool { // a shell may have turned ~ into /home/you
			return need.Risk == want.Risk && need.Grant.Anchor("", string(home)).String() == want.Grant.Anchor("", string(home)).String()
		})
		if at < 0 {
			return nil, fault.New(fault.Refused, "%s does not ask for %s", h.Name, want).
				Fix("`lnk agent harness permissions --harness %s` shows what it asks for; `lnk agent allow` grants an agent more", h.Name)
		}
		names[i] = all[at].String()
	}
	return names, nil
}
