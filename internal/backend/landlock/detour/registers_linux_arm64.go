package detour

const (
	syscallSize    = 4
	numberRegister = 8
)

// prepareCall goes back to the system call instruction, with another call in the registers.
func (r *registers) prepareCall(number uint64, args [6]uint64) {
	r.Pc, r.Regs[numberRegister] = r.Pc-syscallSize, number
	copy(r.Regs[:], args[:])
}

func (r *registers) setNext(address uint64) { r.Pc = address }

func (r *registers) result() int64 { return int64(r.Regs[0]) }

func (r *registers) setResult(result int64) { r.Regs[0] = uint64(result) }
