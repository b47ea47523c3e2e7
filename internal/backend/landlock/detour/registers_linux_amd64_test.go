package detour

import "github.com/lnk-sandbox/lnk/internal/backend/seccomp"

// asCall replaces those parts of c that a system call leaves in the registers.
func (r *registers) asCall(c seccomp.Call) seccomp.Call {
	c.Address, c.Args = r.Rip, [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}
	return c
}
