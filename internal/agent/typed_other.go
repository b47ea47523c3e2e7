//go:build !linux && !darwin

package agent

import (
	"errors"
	"os"
)

// DiscardTyped refuses, so that no question is put where an old key press could answer it.
func DiscardTyped(*os.File) error { return errors.ErrUnsupported }
