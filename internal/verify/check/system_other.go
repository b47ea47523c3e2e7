//go:build !linux && !darwin

package check

import (
	"errors"
	"os"
	"syscall"
)

func ownSession(bool) *syscall.SysProcAttr { return nil }

func (s *canaries) shareMemory() (int, error) { return 0, errors.ErrUnsupported }

func leaveOpen(*os.File) (*os.File, error) { return nil, errors.ErrUnsupported }

func (c *checker) addMetadata() error { return nil }
