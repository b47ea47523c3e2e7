//go:build linux

package broker

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// sharedUmask is the umask of the whole process. With a view, the workers can't have their own, since a container's filter forbids unshare.
type sharedUmask struct {
	// inUse is locked for reading by each call that depends on the value.
	inUse sync.RWMutex
	value int
	isSet bool
}

// adoptUmask gives the worker the caller's umask, so that the kernel applies it, or a default ACL, as it would.
func (c *call) adoptUmask() error {
	if c.usesSharedUmask {
		return nil
	}
	text, err := c.statusText()
	if err != nil {
		return err
	}
	umask, err := strconv.ParseInt(statusField(text, "Umask"), 8, 32)
	switch {
	case err != nil:
		return err
	case c.View != nil:
		c.sharedUmask.acquire(int(umask))
		c.usesSharedUmask = true
	case int(umask) != c.umask:
		unix.Umask(int(umask))
	}
	c.umask = int(umask)
	return nil
}

// acquire returns with inUse locked for reading.
func (s *sharedUmask) acquire(umask int) {
	for s.inUse.RLock(); !s.isSet || s.value != umask; s.inUse.RLock() {
		s.inUse.RUnlock()
		s.inUse.Lock()
		unix.Umask(umask)
		s.value, s.isSet = umask, true
		s.inUse.Unlock()
	}
}
