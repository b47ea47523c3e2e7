package link

import (
	"fmt"
	"strconv"

	"github.com/docker/go-units"
)

// The limits that docs/link-harness.md states, in bytes.
const (
	MaxSection = 1 << 20
	MaxNotes   = 16 << 10
	// MaxText bounds what a message says, and each text document.
	MaxText = 1 << 20
	// MaxImage stays under Anthropic's 5 MB once it is in base64.
	MaxImage = 3584 << 10
	// MaxAttached bounds a message's attachments together, so that they fit MaxLine.
	MaxAttached = 6 << 20
	// MaxLine is the longest ACP message that the SDK reads.
	MaxLine = 10<<20 - 1
	// MaxResult is the most that the model is given of one call's result.
	MaxResult = 64 << 10
)

// ErrLongMessage refuses a message past MaxText.
var ErrLongMessage = fmt.Errorf("a message may have %d bytes; put it in a file in the agent's Home, and name that", MaxText)

// Size is a positive number of bytes, written as 2048 or "2KB".
type Size int

func (s Size) MarshalText() ([]byte, error) {
	if s == 0 {
		return nil, nil
	}
	return strconv.AppendInt(nil, int64(s), 10), nil
}

func (s *Size) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	size, err := units.RAMInBytes(string(text))
	if err != nil || size <= 0 {
		return fmt.Errorf(`%q is no size; write it as 2048 or "2KB"`, text)
	}
	*s = Size(size)
	return nil
}
