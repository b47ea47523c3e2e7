package state

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2"

	"github.com/lnk-sandbox/lnk/internal/fault"
)

// DecodeTOML reads one of lnk's settings files, and refuses unknown keys. For a version
// past newest it returns [fault.Newer]. Its other errors have no kind, and start with file:line.
func DecodeTOML[T any](file string, text []byte, newest int, into *T) error {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	var header struct {
		Version int `toml:"version"`
	}
	// The version comes first, since a newer file has keys that are unknown here.
	if toml.Unmarshal(text, &header) == nil && header.Version > newest {
		return fault.Newer(file, header.Version, newest)
	}
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(into)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s:%d: unknown key %q", file, line, unknown.Errors[0].Key()[len(unknown.Errors[0].Key())-1])
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return fmt.Errorf("%s:%d: %w", file, line, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}
