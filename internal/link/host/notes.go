package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/base/textfile"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// NotesReport is what `lnk agent notes` shows. Offered lists the files that the owner could import.
type NotesReport struct {
	Path    string   `json:"path"`
	Text    string   `json:"text"`
	Offered []string `json:"offered"`
}

// ReportNotes reads the agent's notes.
func ReportNotes(a *agent.Agent) (NotesReport, error) {
	data, err := linkconfig.ReadNotes(a.DataDir())
	offered, offerErr := offeredFiles(a)
	report := NotesReport{a.NotesPath(), link.Text(data), []string{}}
	for _, c := range offered {
		report.Offered = append(report.Offered, c.Path)
	}
	return report, cmp.Or(err, offerErr)
}

func hidesNotes(a *agent.Agent) bool { return coversNotes(a, spec.KeyHide, a.Spec().Files.Hide) }

// coversNotes reports whether the agent's grants of key, whose values are paths, apply to its notes.
// The agent's sandbox.toml names the notes as if they were in Home, as it does the instructions.
func coversNotes(a *agent.Agent, key spec.Key, paths []spec.Path) bool {
	home := abspath.Follow(a.Home())
	return slices.ContainsFunc([]string{filepath.Join(home, linkconfig.NotesFile), abspath.Follow(a.NotesPath())}, func(notes string) bool {
		return a.Spec().Covers(spec.Grant{Key: key, Value: notes}, home, string(a.User)) ||
			slices.ContainsFunc(paths, func(path spec.Path) bool {
				return link.Within(notes, abspath.Follow(string(path.Anchor(home, string(a.User)))))
			})
	})
}

// visibleNotes returns the path of the notes inside a sandbox, or "" if they are missing or hidden.
func visibleNotes(a *agent.Agent) string {
	if info, err := os.Lstat(filepath.Dir(a.NotesPath())); err != nil || !info.IsDir() || hidesNotes(a) {
		return ""
	}
	return filepath.Join(abspath.Follow(a.DataDir()), linkconfig.NotesFile)
}

// notesGrants let a sandbox read the notes. None lets it write them.
func notesGrants(settings link.Settings) []spec.Grant {
	if settings.Notes == "" {
		return nil
	}
	return []spec.Grant{{Key: spec.KeyRead, Value: filepath.Dir(settings.Notes)}}
}

// editNotes replaces the notes atomically with the result of edit.
func editNotes(a *agent.Agent, edit func(notes string) (string, error)) error {
	unlock, err := store.Lock(a.User.State("agents", a.Name, "notes.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	data, err := linkconfig.ReadNotes(a.DataDir())
	if err != nil {
		return err
	}
	notes, err := decodeNotes(data, a.NotesPath())
	if err != nil {
		return err
	}
	if notes, err = edit(notes); err != nil {
		return err
	}
	return store.WriteFile(a.NotesPath(), []byte(notes))
}

// decodeNotes refuses an encoding that it doesn't know, since an added line would mix two.
func decodeNotes(data []byte, path string) (string, error) {
	text := textfile.Decode(data)
	if !utf8.Valid(text) {
		return "", errors.New(path + " is not in UTF-8, and is left as it is; save it as UTF-8")
	}
	return string(text), nil
}

const (
	// quotedNote starts each note that was made for someone who is not the owner.
	quotedNote = "> (noted on a message from "
	// accountMark stands between the name and the account of somebody in a chat.
	accountMark = ", account "
	// maxQuotedNotes limits those notes together, so that they can't crowd out the owner's.
	maxQuotedNotes = linkconfig.MaxNotes / 4
)

type note struct{ Note, Replaces string }

func (h *toolHost) memoryServer(*sandbox.Sandbox) server {
	return server{name: link.MemoryServer, instructions: "Your notes are in every conversation's prompt, and only remember changes them. Keep there, briefly, what will matter later.", tools: []tool{
		newTool("remember", "Add a line to your notes. With replaces, the one line that holds that text is taken out; an empty note then only forgets.",
			`"note":{"type":"string"},"replaces":{"type":"string"}`, `"note"`, h.remember),
		newTool("search", "Find the lines, in your notes and the documents of memory/, that hold the most of a query's words.",
			`"query":{"type":"string"}`, `"query"`, h.fileOperation(link.OpSearch)),
	}}
}

func (h *toolHost) remember(_ context.Context, n note, cause link.Meta) (result, error) {
	a, _, err := h.grants()
	if err != nil {
		return result{}, err
	}
	if locksNotes(a) {
		return result{}, fault.New(fault.Refused, "your owner has locked your notes")
	}
	return result{text: "Noted."}, editNotes(a, func(notes string) (string, error) { return n.applyTo(notes, cause) })
}

func locksNotes(a *agent.Agent) bool {
	return slices.Contains(a.Spec().Files.Read, agent.Instructions) || hidesNotes(a) || coversNotes(a, spec.KeyProtect, a.Spec().Files.Protect)
}

// prefixFor returns what a note starts with.
func prefixFor(cause link.Meta) string {
	switch {
	case cause.From == "":
		return "- "
	case cause.Origin.Account == "":
		return fmt.Sprintf(quotedNote+"%q, not your owner:) ", cause.From)
	}
	return fmt.Sprintf(quotedNote+"%q"+accountMark+"%q, not your owner:) ", cause.From, cause.Origin.Account)
}

// isFor reports whether a line is a quoted note that the speaker of cause may change.
func isFor(line string, cause link.Meta) bool {
	var name, account string
	read, _ := fmt.Sscanf(line, quotedNote+"%q"+accountMark+"%q", &name, &account) // it may have no account
	return read > 0 && cause.SpeaksFor(name, account)
}

// applyTo makes the change for the speaker of cause. Every later conversation reads the notes,
// so the note of anyone but the owner is quoted, and they can take out only their own.
func (n note) applyTo(notes string, cause link.Meta) (string, error) {
	speaker, prefix := cause.From, prefixFor(cause)
	lines := slices.Collect(strings.Lines(notes))
	if n.Replaces != "" {
		replaced := func(line string) bool { return strings.Contains(line, n.Replaces) }
		at, count := slices.IndexFunc(lines, replaced), len(lines)
		if at >= 0 && speaker != "" && !isFor(lines[at], cause) {
			return "", fault.New(fault.Refused, "this message is not your owner's, so it can change only the notes that were made for %q", speaker)
		}
		if lines = slices.DeleteFunc(lines, replaced); count-len(lines) != 1 {
			return "", fmt.Errorf("%d lines of your notes contain the text of replaces, and exactly one must", count-len(lines))
		}
	}
	text, line := strings.Join(lines, ""), strings.Join(strings.Fields(n.Note), " ")
	switch {
	case line == "" && n.Replaces == "":
		return "", errors.New("the note is empty")
	case line == "":
		return text, nil
	case speaker != "":
		line = sanitize.Line(line)
	}
	switch text = appendLines(text, lineEnding(notes), prefix+line); {
	case len(text) > linkconfig.MaxNotes:
		return "", fmt.Errorf("your notes may have %d bytes, and are full; replace or forget a line", linkconfig.MaxNotes)
	case speaker != "" && quotedSize(text) > maxQuotedNotes:
		return "", fmt.Errorf("the notes that are made for others than your owner may have %d bytes together, and are full", maxQuotedNotes)
	}
	return text, nil
}

func quotedSize(notes string) (size int) {
	for line := range strings.Lines(notes) {
		if strings.HasPrefix(line, quotedNote) {
			size += len(line)
		}
	}
	return size
}

func lineEnding(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

func appendLines(text, ending string, lines ...string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += ending
	}
	return text + strings.Join(lines, ending) + ending
}
