package cgroup

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// set writes l's limit of kind c.
func (n node) set(c controller, l Limits) error {
	switch {
	case c == pids:
		return n.write("pids.max", decimal(min(l.Pids, maxPids)))
	case c == cpu && n.unified:
		return n.write("cpu.max", decimal(l.Quota)+" "+decimal(period))
	case c == cpu:
		return n.setQuotaV1(l.Quota)
	case n.unified:
		return errors.Join(n.write("memory.max", decimal(l.Memory)), n.setSwap("memory.swap.max", 0))
	}
	// Reset oom_control, because a parent that freezes processes instead of killing them passes that setting on.
	return errors.Join(n.write("memory.limit_in_bytes", decimal(l.Memory)),
		n.setSwap("memory.memsw.limit_in_bytes", l.Memory), n.write("memory.oom_control", "0"))
}

func (n node) setQuotaV1(quota int64) error {
	if err := n.write("cpu.cfs_period_us", decimal(period)); err != nil {
		return err
	}
	// cgroup v1 refuses a quota that is higher than an ancestor's. The ancestor's quota then applies.
	if err := n.write("cpu.cfs_quota_us", decimal(quota)); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

// setSwap keeps the command from growing into swap.
func (n node) setSwap(file string, limit int64) error {
	if n.has(file) {
		return n.write(file, decimal(limit))
	}
	return checkNoSwap()
}

func checkNoSwap() error {
	// The file has a heading, and is missing if the kernel cannot swap.
	if swaps, _ := os.ReadFile("/proc/swaps"); strings.Count(string(swaps), "\n") > 1 {
		return errors.New("this machine has swap, which its kernel counts only if booted with swapaccount=1")
	}
	return nil
}
