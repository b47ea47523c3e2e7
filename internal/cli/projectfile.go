package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

const projectFileName = "sandbox.toml"

// useProjectFile lets the repository's own file narrow workspace-write, and no more.
func useProjectFile(here workplace, o *sandbox.Options) error {
	o.Spec = spec.ForMode(spec.WorkspaceWrite)
	path := filepath.Join(here.project, projectFileName)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	text, err := readProjectFile(here.project)
	if err != nil {
		return fault.New(fault.InvalidSpec, "%s: %w", path, err).Fix("make it a regular file in the project, or choose a base with --mode")
	}
	file, err := spec.Parse(path, text)
	if err != nil {
		return err
	}
	home := string(here.home)
	limit := o.Spec.Anchor(here.project, home)
	if oci.Within(home, here.project) {
		limit.Files.Write = nil
	}
	var leftOut []spec.Grant
	o.Spec, leftOut = file.For(o.OS).Anchor(here.project, home).Within(limit)
	o.Untrusted = path
	if len(leftOut) > 0 {
		o.Notice(fmt.Sprintf("%s came with the project, so it can only narrow workspace-write; left out: %s; to grant all of it, add --sandbox-file %s",
			projectFileName, grantList(leftOut), plain.Word(path)))
	}
	return nil
}

func readProjectFile(project string) ([]byte, error) {
	root, err := os.OpenRoot(project)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return state.ReadIn(root, projectFileName, spec.MaxSize)
}

func grantList(grants []spec.Grant) string {
	const most = 12
	var words []string
	for _, grant := range grants[:min(len(grants), most)] {
		words = append(words, grant.String())
	}
	if len(grants) > most {
		words = append(words, fmt.Sprintf("and %d more", len(grants)-most))
	}
	return strings.Join(words, " ")
}
