package harness

import (
	"bytes"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/state"
)

// DecodeTOML fills into from one of lnk's versioned files, and refuses a newer
// version or a key that into lacks. A file with no version is the first.
func DecodeTOML[T any](path string, data []byte, newest int, into *T) error {
	if !utf8.Valid(data) || bytes.Contains(data, []byte{0}) {
		return fault.New(fault.InvalidSpec, "%s is not UTF-8", path).Fix("save it as UTF-8")
	}
	err := state.DecodeTOML(path, data, newest, into)
	if err == nil {
		return nil
	}
	if newer, ok := errors.AsType[*fault.Error](err); ok {
		newer.Kind = fault.InvalidSpec // as for a sandbox.toml: users write these files
		return newer
	}
	if found := regexp.MustCompile(`unknown key "(.{1,64})"$`).FindStringSubmatch(err.Error()); found != nil {
		nearest := slices.MinFunc(keysOf(reflect.TypeFor[T]()), func(a, b string) int {
			return levenshtein.ComputeDistance(found[1], a) - levenshtein.ComputeDistance(found[1], b)
		})
		if nearest == found[1] {
			return fault.New(fault.InvalidSpec, "%w", err).Fix("it belongs in another table, or above the first one")
		}
		return fault.New(fault.InvalidSpec, "%w", err).Fix("the nearest is %s", nearest)
	}
	// The library names Go's types.
	if found := regexp.MustCompile(`^(.*): toml: cannot decode TOML (.+?) into struct field .* of type (\S+)$`).FindStringSubmatch(err.Error()); found != nil {
		return fault.New(fault.InvalidSpec, "%s: this key takes no %s", found[1], found[2]).Fix("write %s", describeType(found[3]))
	}
	return fault.New(fault.InvalidSpec, "%w", err).Fix("correct that line")
}

// keysOf lists the keys of a file, at any depth.
func keysOf(t reflect.Type) (keys []string) {
	if t.Kind() == reflect.Slice {
		return keysOf(t.Elem())
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		if name == "-" || !field.IsExported() {
			continue
		}
		if keys = append(keys, keysOf(field.Type)...); name != "" {
			keys = append(keys, name)
		}
	}
	return keys
}

func describeType(name string) string {
	switch {
	case strings.HasPrefix(name, "[]"):
		return `a list, as ["one", "two"]`
	case name == "bool":
		return "true or false, without quotes"
	case name == "string":
		return "text in quotes"
	case strings.Contains(name, "int"):
		return "a whole number, without quotes"
	}
	return "what the manual gives for it"
}
