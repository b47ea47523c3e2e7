package layout

import (
	"bytes"

	"github.com/lnk-sandbox/lnk/internal/base/textfile"
	"github.com/lnk-sandbox/lnk/spec"
)

// Action is the first argument of lnk-image. The second is the store's folder.
type Action string

// The actions, with their further arguments.
const (
	ActionPull   Action = "pull"   // REF
	ActionImport Action = "import" // NAME PATH
	ActionBuild  Action = "build"
	ActionExport Action = "export" // DIGEST NAME
	ActionPush   Action = "push"   // DIGEST REF
)

// RunAgain is the remedy for an action that was cut short.
const RunAgain = "run it again; a download or a build goes on where it stopped"

// Build is what lnk writes to the standard input of `lnk-image build`.
type Build struct {
	Name string
	// NameIfRefused, if set, takes the place of Name if a command succeeded although it was refused something.
	NameIfRefused string
	// Dockerfile is the path that messages show, and Text is its content. Context is a real, absolute path.
	Dockerfile string
	Text       []byte
	Context    string
	Target     string
	Args       map[string]string
	// Base and Setup take the place of a Dockerfile.
	Base  string
	Setup []string

	NoCache bool
	// Quiet prints nothing if every step is cached.
	Quiet bool
	// Grants are the policy, with absolute paths. Project and Sandbox name its project, and its log.
	Grants           []spec.Grant
	Project, Sandbox string
	// Policy identifies the grants that a command gets.
	Policy string
}

// CleanText decodes a Dockerfile or an ignore file. It removes carriage returns, which would otherwise end each line of a here-document.
func CleanText(saved []byte) []byte {
	return bytes.ReplaceAll(textfile.Decode(saved), []byte("\r\n"), []byte("\n"))
}
