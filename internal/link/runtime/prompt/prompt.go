// Package prompt builds Link Harness's system prompt and message headers, inside the sandbox. The same
// files and settings always give the same bytes, so that a provider's cache stays valid.
package prompt

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/link"
)

//go:embed base.md
var base string

// Input is all that a prompt is made from.
type Input struct {
	link.Settings
	// Disk is the whole file system, as the sandbox shows it.
	Disk fs.FS
	// Answering is the model that the prompt is for.
	Answering linkconfig.Model
	// Offered are the servers that have a tool on offer.
	Offered []Server
}

// Server is an MCP server's description of itself.
type Server struct{ Name, Instructions string }

// Build returns every section of the system prompt, in order. An empty section has no Text.
func Build(in Input) []link.Part {
	var parts []link.Part
	for _, name := range linkconfig.Sections() {
		if name == linkconfig.Now {
			continue
		}
		source := in.Instructions.Source(name)
		s := &section{Input: in, Part: link.Part{Name: name, Source: string(source), Max: in.Instructions.Limit(name)}}
		var body string
		switch source {
		case linkconfig.FromNowhere:
		case linkconfig.FromLink:
			body = s.defaultText()
		default:
			if body = s.file(in.Locate(string(source))); body == "" && s.Omitted == nil {
				s.omit(s.Source, "it is empty or missing, or the sandbox doesn't show it")
			}
		}
		if body != "" {
			s.Text = s.heading() + body
		}
		s.Size = len(s.Text)
		parts = append(parts, s.Part)
	}
	return parts
}

// System is the text of the sections that have any.
func System(parts []link.Part) []string {
	var texts []string
	for _, part := range parts {
		if part.Text != "" {
			texts = append(texts, part.Text)
		}
	}
	return texts
}

// section is a Part that is being built.
type section struct {
	Input
	link.Part
}

func (s *section) defaultText() string {
	switch s.Name {
	case linkconfig.Base:
		return s.truncate(base)
	case linkconfig.ModelFile:
		if s.Answering == "" {
			return ""
		}
		return s.file(s.Locate(s.Answering.InstructionsFile()))
	case linkconfig.Tools:
		return s.tools()
	case linkconfig.Environment:
		return s.truncate(s.environment())
	case linkconfig.Repository:
		return s.repository()
	case linkconfig.Skills:
		return s.skills()
	case linkconfig.Standing:
		return s.file(s.Locate("instructions/instruction.md"))
	case linkconfig.Notes:
		if s.Notes == "" {
			return ""
		}
		return s.file(s.Notes)
	}
	return s.file(s.Locate("instructions/" + string(s.Name) + ".md"))
}

func (s *section) heading() string {
	if s.Name == linkconfig.Base {
		return ""
	}
	title := map[linkconfig.Section]string{
		linkconfig.ModelFile: "For the model you run on", linkconfig.Tools: "What your tools say of themselves",
		linkconfig.Environment: "Your environment", linkconfig.Repository: "The repository's instructions, the nearest first",
		linkconfig.Skills:  "Your skills: before you use one, read skills/NAME/SKILL.md, and follow its links as the task needs",
		linkconfig.Persona: "Who you are", linkconfig.Owner: "Who your owner is", linkconfig.Standing: "Your standing instructions",
		linkconfig.Notes: "Your notes, written by you",
	}[s.Name]
	if slices.Contains([]linkconfig.Section{linkconfig.Persona, linkconfig.Owner, linkconfig.Standing}, s.Name) {
		if title += ", written by your owner"; s.MayWrite(s.Source) || s.MayWrite(abspath.Follow(s.Source)) {
			title += " or by you"
		}
	}
	return "# " + title + "\n\n"
}

// truncate cuts what is past the section's limit.
func (s *section) truncate(text string) string {
	text = strings.TrimSpace(text)
	s.Cut = s.Cut || len(text) > s.Max
	return link.Cut(text, s.Max)
}

func (s *section) omit(what, why string) { s.Omitted = append(s.Omitted, what+": "+why) }

func (s *section) file(path string) string {
	s.Source = path
	text, _ := s.read(path, fs.Stat)
	return s.truncate(text)
}

// read returns the start of a regular file. Any other that is there counts as omitted.
func (s *section) read(path string, stat func(fs.FS, string) (fs.FileInfo, error)) (text string, ok bool) {
	info, err := stat(s.Disk, onDisk(path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.omitBrokenSymlink(path)
		return "", false
	case err == nil && info.Mode()&fs.ModeSymlink != 0:
		s.omit(path, "it is a symlink")
		return "", false
	case err == nil && info.Mode().IsRegular():
		if data, err := s.head(path); err == nil {
			if text = link.Text(data); strings.Contains(link.Cut(text, s.Max), "\ufffd") && !utf8.Valid(data) {
				s.omit(path, "its characters that are not in UTF-8; save it as UTF-8")
			}
			return text, true
		}
	}
	s.omit(path, "it can't be read as a file")
	return "", false
}

// omitBrokenSymlink omits path if it is missing because it, or a folder of it, is a broken symlink.
func (s *section) omitBrokenSymlink(path string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := fs.Stat(s.Disk, onDisk(path)); err == nil {
			return
		}
		if target, err := fs.ReadLink(s.Disk, onDisk(path)); err == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(filepath.Dir(path), target)
			}
			remedy := "`lnk agent allow --read " + sanitize.Word(target) + "`"
			if s.MayWrite(path) || !link.Within(path, s.Locate("instructions"), s.Locate("skills")) { // a model may have made the symlink, and must not choose a grant
				remedy = "a grant"
			}
			s.omit(path, fmt.Sprintf("it is a symlink to %s, which is missing, or which the sandbox shows only after %s", target, remedy))
			return
		}
	}
}

func (s *section) head(path string) ([]byte, error) {
	file, err := s.Disk.Open(onDisk(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(4*s.Max+64<<10))) // UTF-16 and CRLF shrink when decoded
}

func onDisk(path string) string { return strings.TrimPrefix(filepath.ToSlash(path), "/") }

func (s *section) tools() string {
	var texts []string
	for _, server := range s.Offered {
		if text := s.truncate(server.Instructions); text != "" {
			texts = append(texts, "## "+server.Name+"\n\n"+text)
		}
	}
	return strings.Join(texts, "\n\n")
}

func (s *section) environment() string {
	var text strings.Builder
	fmt.Fprintf(&text, "You are the agent %q. Your files are in %s, your Home, where a relative path starts.\n", s.Agent, s.Home)
	fmt.Fprintf(&text, "Your instructions are in %s, and your skills in %s.\n", s.Locate("instructions"), s.Locate("skills"))
	if len(s.Writable) == 0 {
		text.WriteString("You may change no folder.\n")
	} else {
		fmt.Fprintf(&text, "You may change only: %s.\n", strings.Join(s.Writable, ", "))
	}
	for _, team := range s.Teams {
		mates := "no teammate yet"
		if len(team.Mates) > 0 {
			mates = strings.Join(team.Mates, ", ")
		}
		fmt.Fprintf(&text, "You are in the team %q, with %s.", team.Name, mates)
		if team.Folder != "" {
			fmt.Fprintf(&text, " Its folder is %s.", team.Folder)
		}
		text.WriteString("\n")
	}
	text.WriteString("You are reached on ")
	for _, on := range s.Connections {
		fmt.Fprintf(&text, "%s, ", on)
	}
	fmt.Fprintf(&text, "%s, %s and %s.\n", link.OnChat, link.OnAsk, link.OnEditor)
	if !slices.ContainsFunc(s.Servers, func(server link.Server) bool { return server.Name == link.RunServer }) {
		text.WriteString("You can't run programs.\n")
	}
	return text.String()
}

func (s *section) repository() string {
	var texts, paths []string
	for _, dir := range s.upToRoot() {
		for _, name := range []string{"AGENTS.md", "CLAUDE.md"} {
			path := filepath.Join(dir, name)
			if text, ok := s.read(path, fs.Lstat); ok {
				texts, paths = append(texts, "## "+path+"\n\n"+strings.TrimSpace(text)), append(paths, path)
				break
			}
		}
	}
	if paths != nil {
		s.Source = strings.Join(paths, ", ")
	}
	return s.truncate(strings.Join(texts, "\n\n"))
}

// upToRoot lists the folders from Home to the nearest that contains .git, or Home alone.
func (s *section) upToRoot() []string {
	var dirs []string
	for dir := s.Home; !slices.Contains(dirs, dir); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
		if _, err := fs.Lstat(s.Disk, onDisk(filepath.Join(dir, ".git"))); err == nil {
			return dirs
		}
	}
	return dirs[:1]
}
