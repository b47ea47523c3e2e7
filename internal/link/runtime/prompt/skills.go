package prompt

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// skills lists each skill whole or not at all, sorted by name.
func (s *section) skills() string {
	dir := s.Locate("skills")
	s.Source = dir
	entries, _ := fs.ReadDir(s.Disk, onDisk(dir)) // a hidden folder has no skills
	var list strings.Builder
	for _, entry := range entries {
		if entry.Type().IsRegular() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		before := len(s.Omitted)
		text, found := s.read(filepath.Join(dir, entry.Name(), "SKILL.md"), fs.Stat)
		switch line, err := skillLine(entry.Name(), text); {
		case !found && len(s.Omitted) > before: // read has recorded why
		case err != nil:
			s.omit(entry.Name(), err.Error())
		case list.Len()+len(line) > s.Max:
			s.Cut = true
			s.omit(entry.Name(), "it does not fit")
		default:
			list.WriteString(line + "\n")
		}
	}
	return strings.TrimSpace(list.String())
}

func skillLine(folder, text string) (string, error) {
	var skill struct{ Name, Description string }
	rest, opens := strings.CutPrefix(text, "---")
	front, _, closes := strings.Cut(rest, "\n---")
	if !opens || !closes {
		return "", errors.New("its SKILL.md is missing, or does not start with a name and a description between lines of ---")
	}
	if err := yaml.Unmarshal([]byte(front), &skill); err != nil {
		return "", fmt.Errorf("its metadata can't be read: %w", err)
	}
	description := strings.Join(strings.Fields(skill.Description), " ")
	switch {
	case skill.Name != folder:
		return "", fmt.Errorf("its name is %q, and must be its folder's", skill.Name)
	case description == "":
		return "", errors.New("it has no description")
	}
	return "- " + folder + ": " + description, nil
}
