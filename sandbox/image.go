package sandbox

import (
	"context"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/oci"
)

// useImage refuses a spec that names an image.
func (p *plan) useImage(_ context.Context, _ *oci.Facts) error {
	if p.Spec.Image.Ref == "" {
		return nil
	}
	return fault.New(fault.CannotConfine, "this lnk runs no images").Fix("leave [image] out")
}
