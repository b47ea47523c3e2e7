package detour

import "github.com/lnk-sandbox/lnk/internal/backend/seccomp"

// asCall replaces those parts of c that a system call leaves in the registers.
func (r *registers) asCall(c seccomp.Call) seccomp.Call {
	c.Address, c.Number = r.Pc, uint32(r.Regs[numberRegister])
	copy(c.Args[1:], r.Regs[1:])
	return c
}
