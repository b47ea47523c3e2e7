//go:build !linux && !darwin

package ask

import (
	"context"
	"errors"
)

// OnTerminal refuses, since an old key press could answer here.
func OnTerminal(context.Context, Question) (Answer, error) { return No, errors.ErrUnsupported }
