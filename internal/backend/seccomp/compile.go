//go:build linux

package seccomp

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// These are offsets in struct seccomp_data, on a little-endian machine.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

// newestCall is the highest system call number that existed when the deny rules were written.
const newestCall = 469

// Trap sends a system call to the listener or, if Errno is set, makes it fail.
type Trap struct {
	Call  uint32
	When  Condition
	Errno unix.Errno
	// IsFaked makes the call succeed without being made.
	IsFaked bool
	// IsExempt lets the call go to the kernel, whatever the later traps say.
	IsExempt bool
}

// Condition is BPF code that tests a call's arguments. It falls through if they match, and otherwise skips the
// instruction that follows it. An empty Condition always matches.
type Condition []unix.SockFilter

// AnyBit matches if the argument has none of the exempt bits and, unless wanted is 0, one of the wanted bits.
func AnyBit(arg int, wanted, exempt uint32) Condition {
	if wanted == 0 {
		return Condition{loadArg(arg), jump(unix.BPF_JSET, exempt, 1, 0)}
	}
	return Condition{loadArg(arg), jump(unix.BPF_JSET, exempt, 2, 0), jump(unix.BPF_JSET, wanted, 0, 1)}
}

// OneOf matches if the argument, as a C int, has one of the values.
func OneOf(arg int, values ...uint32) Condition {
	condition := Condition{loadArg(arg)}
	for i, value := range values {
		condition = append(condition, jump(unix.BPF_JEQ, value, uint8(len(values)-1-i), 0))
	}
	condition[len(values)].Jf = 1
	return condition
}

// NoneOf matches if the argument, as a C int, has none of the values.
func NoneOf(arg int, values ...uint32) Condition {
	condition := Condition{loadArg(arg)}
	for i, value := range values {
		condition = append(condition, jump(unix.BPF_JEQ, value, uint8(len(values)-i), 0))
	}
	return condition
}

// Between matches if the argument, as a C int, is in the range.
func Between(arg int, first, last uint32) Condition {
	return Condition{loadArg(arg), jump(unix.BPF_JGE, first, 0, 2), jump(unix.BPF_JGT, last, 1, 0)}
}

// MaskedOneOf is OneOf for those bits of the argument that are in mask.
func MaskedOneOf(arg int, mask uint32, values ...uint32) Condition {
	return slices.Insert(OneOf(arg, values...), 1, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask})
}

// NotNull matches if the argument is a pointer other than NULL.
func NotNull(arg int) Condition {
	return Condition{loadArg(arg), jump(unix.BPF_JEQ, 0, 0, 2), load(argsOffset + 8*uint32(arg) + 4), jump(unix.BPF_JEQ, 0, 1, 0)}
}

// compileRules returns the program of [Compile].
func compileRules(rules []specs.LinuxSyscall) ([]unix.SockFilter, error) {
	var traps []Trap
	known := numbers()
	for _, rule := range rules {
		when, err := conditionOf(rule)
		if err != nil {
			return nil, fmt.Errorf("seccomp rule for %v: %w", rule.Names, err)
		}
		for _, name := range rule.Names {
			number, ok := known[name]
			if !ok {
				return nil, fmt.Errorf("seccomp rule for the unknown call %q", name)
			}
			if number != absent {
				traps = append(traps, Trap{Call: number, When: when, Errno: unix.Errno(*rule.ErrnoRet)})
			}
		}
	}
	program, err := compileTraps(traps)
	return append([]unix.SockFilter{
		load(archOffset), jump(unix.BPF_JEQ, nativeArch, 1, 0), fail(unix.ENOSYS),
		load(numberOffset), jump(unix.BPF_JGT, newestCall, 0, 1), fail(unix.ENOSYS),
	}, program...), err
}

// conditionOf compares only the low 32 bits of an argument. The kernel reads no more of the arguments that lnk's rules test.
func conditionOf(rule specs.LinuxSyscall) (Condition, error) {
	if rule.Action != specs.ActErrno || rule.ErrnoRet == nil || *rule.ErrnoRet == 0 || len(rule.Args) > 1 {
		return nil, fmt.Errorf("only %s with an error number and at most one condition is supported", specs.ActErrno)
	}
	if len(rule.Args) == 0 {
		return Condition{}, nil
	}
	switch arg := rule.Args[0]; arg.Op {
	case specs.OpGreaterThan:
		return Condition{loadArg(int(arg.Index)), jump(unix.BPF_JGT, uint32(arg.Value), 0, 1)}, nil
	case specs.OpMaskedEqual:
		mask := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: uint32(arg.Value)}
		return Condition{loadArg(int(arg.Index)), mask, jump(unix.BPF_JEQ, uint32(arg.ValueTwo), 0, 1)}, nil
	default:
		return nil, fmt.Errorf("the comparison %s is not supported", arg.Op)
	}
}

// compileTraps returns a program that applies the first matching trap, and allows every other call.
func compileTraps(traps []Trap) ([]unix.SockFilter, error) {
	// Each call has one block, so that the kernel can cache the result for all the calls that have none.
	var calls []uint32
	blocks := map[uint32][]unix.SockFilter{}
	for _, trap := range traps {
		if blocks[trap.Call] == nil {
			calls = append(calls, trap.Call)
		}
		action := ret(unix.SECCOMP_RET_USER_NOTIF)
		if trap.Errno != 0 || trap.IsFaked {
			action = fail(trap.Errno)
		} else if trap.IsExempt {
			action = ret(unix.SECCOMP_RET_ALLOW)
		}
		blocks[trap.Call] = slices.Concat(blocks[trap.Call], trap.When, Condition{action})
	}
	program, allow := []unix.SockFilter{load(numberOffset)}, ret(unix.SECCOMP_RET_ALLOW)
	for _, call := range calls {
		block := blocks[call]
		if len(block) > 1 {
			block = append(block, allow)
		}
		if len(block) > 255 {
			return nil, fmt.Errorf("too many seccomp rules for call %d", call)
		}
		program = append(append(program, jump(unix.BPF_JEQ, call, 0, uint8(len(block)))), block...)
	}
	return append(program, allow), nil
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func loadArg(arg int) unix.SockFilter { return load(argsOffset + 8*uint32(arg)) }

func jump(test uint16, value uint32, skipIfTrue, skipIfFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: skipIfTrue, Jf: skipIfFalse}
}

func ret(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func fail(errno unix.Errno) unix.SockFilter { return ret(unix.SECCOMP_RET_ERRNO | uint32(errno)) }
