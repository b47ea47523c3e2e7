package detour

const (
	syscallSize = 2
	// noCall keeps the kernel from restarting a call.
	noCall = ^uint64(0)
)

// prepareCall goes back to the system call instruction, with another call in the registers.
func (r *registers) prepareCall(number uint64, args [6]uint64) {
	r.Rip, r.Rax, r.Orig_rax = r.Rip-syscallSize, number, noCall
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = args[0], args[1], args[2], args[3], args[4], args[5]
}

func (r *registers) setNext(address uint64) { r.Rip = address }

func (r *registers) result() int64 { return int64(r.Rax) }

func (r *registers) setResult(result int64) { r.Rax, r.Orig_rax = uint64(result), noCall }
