//go:build linux

package build

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/image/layout"
)

const (
	maxInstructions = 2000
	maxVariables    = 1000
	// maxVariablesSize bounds a stage's variables together, since each ENV can double one. maxExpansion bounds what one instruction could grow to.
	maxVariablesSize = 1 << 20
	maxExpansion     = 64 << 20
)

// dockerfile is a parsed Dockerfile whose instructions are all supported. Its stages' base names are expanded.
type dockerfile struct {
	// path is empty for set-up commands, whose lines are their places in the list.
	path   string
	stages []instructions.Stage
	lexer  *shell.Lex
	// globals are the arguments that come before the first stage, as NAME=VALUE.
	globals    []string
	globalArgs []instructions.ArgCommand
}

func parse(request layout.Build) (*dockerfile, error) {
	if request.Base != "" {
		return setupFile(request.Base, request.Setup)
	}
	f := &dockerfile{path: request.Dockerfile}
	text := layout.CleanText(request.Text)
	if !utf8.Valid(text) || bytes.ContainsRune(text, 0) {
		return nil, f.at(nil, fault.New(invalidDockerfile, "it is not UTF-8 text").Fix("save it as UTF-8"))
	}
	if syntax, _, location, found := parser.DetectSyntax(text); found && !isDockersSyntax(syntax) {
		return nil, f.at(location, unsupported("the syntax %.100q", syntax).Fix("remove that line, if this is an ordinary Dockerfile"))
	}
	tree, err := parser.Parse(bytes.NewReader(text))
	if err == nil && len(tree.AST.Children) > maxInstructions {
		err = fmt.Errorf("it has more than %d instructions, which is the limit", maxInstructions)
	}
	if err == nil {
		f.stages, f.globalArgs, err = instructions.Parse(tree.AST, nil)
	}
	if err == nil && len(f.stages) == 0 {
		err = errors.New("it has no FROM instruction")
	}
	if err != nil {
		var location []parser.Range
		if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 {
			location = located.Locations[0]
		}
		return nil, f.at(location, invalid(err))
	}
	f.lexer = shell.NewLex(tree.EscapeToken)
	if err := f.evaluateGlobals(request.Args); err != nil {
		return nil, err
	}
	return f, f.checkStages()
}

func isDockersSyntax(image string) bool {
	name, _, _ := strings.Cut(strings.ReplaceAll(image, "@", ":"), ":")
	return strings.TrimSuffix(strings.TrimPrefix(name, "docker.io/"), "-upstream") == "docker/dockerfile"
}

// setupFile makes one stage of shell commands. They don't pass through the parser, which would give their lines a meaning.
func setupFile(base string, commands []string) (*dockerfile, error) {
	only := instructions.Stage{BaseName: base}
	for n, command := range commands {
		node := &parser.Node{Value: "run", Original: "RUN " + command, Next: &parser.Node{Value: command}, StartLine: n + 1, EndLine: n + 1}
		run, err := instructions.ParseCommand(node)
		if err != nil {
			return nil, err
		}
		only.AddCommand(run)
	}
	return &dockerfile{stages: []instructions.Stage{only}, lexer: shell.NewLex('\\')}, nil
}

func (f *dockerfile) isSetup() bool { return f.path == "" }

func (f *dockerfile) evaluateGlobals(given map[string]string) error {
	here := platforms.DefaultSpec()
	for _, side := range []string{"BUILD", "TARGET"} {
		f.globals = append(f.globals, side+"PLATFORM="+platforms.Format(here), side+"OS="+here.OS, side+"ARCH="+here.Architecture, side+"VARIANT="+here.Variant)
	}
	for _, command := range f.globalArgs {
		for _, arg := range command.Args {
			value, isSet, err := f.argValue(arg, given, f.globals)
			if isSet && err == nil {
				f.globals = setVariable(f.globals, arg.Key, value)
				err = checkVariables(f.globals)
			}
			if err != nil {
				return f.at(command.Location(), err)
			}
		}
	}
	return nil
}

// argValue returns the value that the user gave, or else the default, or else that of the global argument.
func (f *dockerfile) argValue(arg instructions.KeyValuePairOptional, given map[string]string, env []string) (value string, isSet bool, err error) {
	if value, isSet = given[arg.Key]; isSet {
		return value, true, nil
	}
	if arg.Value != nil {
		value, err = f.expander(env)(*arg.Value)
		return value, true, err
	}
	value, isSet = shell.EnvsFromSlice(f.globals).Get(arg.Key)
	return value, isSet, nil
}

func checkVariables(env []string) error {
	size := 0
	for _, variable := range env {
		size += len(variable)
	}
	if size > maxVariablesSize || len(env) > maxVariables {
		return errTooManyVariables()
	}
	return nil
}

func errTooManyVariables() error {
	return fault.New(invalidDockerfile, "the variables are past the limit, which is %d of them, or 1 MiB", maxVariables).Fix("keep large values in files")
}

func (f *dockerfile) expander(env []string) instructions.SingleWordExpander {
	return expanderOf(f.lexer, env)
}

func expanderOf(lexer *shell.Lex, env []string) instructions.SingleWordExpander {
	variables, longest, growth := shell.EnvsFromSlice(env), 0, 0
	for _, variable := range env {
		longest = max(longest, len(variable))
	}
	return func(word string) (string, error) {
		if growth += longest * strings.Count(word, "$"); growth > maxExpansion {
			return "", errTooManyVariables()
		}
		expanded, _, err := lexer.ProcessWord(word, variables)
		return expanded, invalid(err)
	}
}

// target returns the index of the stage to build.
func (f *dockerfile) target(name string) (int, error) {
	if name == "" {
		return len(f.stages) - 1, nil
	}
	if index, found := f.stageNamed(name, len(f.stages)); found {
		return index, nil
	}
	return 0, f.at(nil, fault.New(fault.Usage, "it has no stage %.100q", name).Fix("name the target as its FROM … AS does"))
}

// stageNamed looks among the stages before the one with this index.
func (f *dockerfile) stageNamed(name string, before int) (int, bool) {
	for index := before - 1; index >= 0; index-- {
		if strings.EqualFold(f.stages[index].Name, name) {
			return index, true
		}
	}
	return 0, false
}

// stageToCopy interprets a --from in the stage with this index. What is no stage is an image.
func (f *dockerfile) stageToCopy(name string, index int) (earlier int, isStage bool, err error) {
	if earlier, isStage = f.stageNamed(name, index); isStage {
		return earlier, true, nil
	}
	number, notNumber := strconv.Atoi(name)
	if notNumber == nil && number >= 0 && number < index {
		return number, true, nil
	}
	if _, isLater := f.stageNamed(name, len(f.stages)); isLater || notNumber == nil {
		return 0, false, fault.New(invalidDockerfile, "--from=%.100s names no earlier stage", name).Fix("put the stage to copy from above this one")
	}
	return 0, false, nil
}

// declares reports whether any ARG instruction has this name.
func (f *dockerfile) declares(name string) bool {
	commands := slices.Clone(f.globalArgs)
	for _, stage := range f.stages {
		for _, instruction := range stage.Commands {
			if command, ok := instruction.(*instructions.ArgCommand); ok {
				commands = append(commands, *command)
			}
		}
	}
	return slices.ContainsFunc(commands, func(command instructions.ArgCommand) bool {
		return slices.ContainsFunc(command.Args, func(arg instructions.KeyValuePairOptional) bool { return arg.Key == name })
	})
}

// textOf returns an instruction as it was written, without its here-documents.
func textOf(instruction instructions.Command) string {
	if written, ok := instruction.(fmt.Stringer); ok {
		return written.String()
	}
	return instruction.Name()
}

// describe returns an instruction in one short line.
func (f *dockerfile) describe(instruction instructions.Command) string {
	const width = 100
	text := strings.Join(strings.Fields(textOf(instruction)), " ")
	if f.isSetup() {
		text = strings.TrimPrefix(text, "RUN ")
	}
	if utf8.RuneCountInString(text) > width {
		return fmt.Sprintf("%.*s…", width, text)
	}
	return text
}

// placedError has its place in the Dockerfile already, as the error of an earlier stage does.
type placedError struct{ error }

func (e placedError) Unwrap() error { return e.error }

// at adds a place in the Dockerfile to an error.
func (f *dockerfile) at(location []parser.Range, err error) error {
	if _, placed := errors.AsType[placedError](err); placed {
		return err
	}
	known, ok := errors.AsType[*fault.Error](err)
	if !ok {
		known = fault.New(buildFailed, "%w", err).Fix("correct that instruction, or the files that it uses")
	}
	place := f.path
	switch hasLine := len(location) > 0 && location[0].Start.Line > 0; {
	case f.isSetup() && hasLine:
		place = fmt.Sprintf("set-up command %d", location[0].Start.Line)
	case f.isSetup():
		place = "the set-up"
	case hasLine:
		place = fmt.Sprintf("%s:%d", f.path, location[0].Start.Line)
	}
	return &fault.Error{Kind: known.Kind, Cause: placedError{fmt.Errorf("%s: %w", place, known.Cause)}, Remedy: known.Remedy}
}

// invalid gives an error of BuildKit's a kind and a remedy.
func invalid(err error) error {
	if err == nil || fault.KindOf(err) != "" {
		return err
	}
	text := err.Error()
	if rest, hasLine := strings.CutPrefix(text, "dockerfile parse error on line "); hasLine {
		_, text, _ = strings.Cut(rest, ": ")
	}
	return fault.New(invalidDockerfile, "%.500s", text).Fix("correct the Dockerfile")
}
