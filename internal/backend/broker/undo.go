//go:build linux

package broker

import (
	"path"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/undo"
	"github.com/lnk-sandbox/lnk/internal/undo/recorder"
	"github.com/lnk-sandbox/lnk/internal/undo/tree"
)

// Every change that the broker makes in a folder of the host, for the command or for itself, is preceded by one of these calls.

func (b *Broker) startRecorder() (err error) {
	var modes sync.Locker
	if b.View != nil { // There is no capability with which to read a file whatever its mode.
		modes = &b.modes
	}
	if b.Undo != nil {
		b.recorder, err = recorder.New(*b.Undo, modes, b.reportNotSaved)
	}
	return err
}

func (b *Broker) reportNotSaved(path, reason string) {
	(&call{worker: &worker{Broker: b}}).report(event.Event{Kind: event.NotSaved, Path: path, Detail: reason})
}

// Checkpoint ends the undo record here, and begins the next.
func (b *Broker) Checkpoint(mark undo.Mark) error {
	if b.recorder == nil {
		return nil
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.recorder.Checkpoint(mark)
}

func (b *Broker) stopRecorder() {
	if b.recorder == nil {
		return
	}
	if err := b.recorder.Close(); err != nil {
		b.reportNotSaved("", undo.Reason(err))
	}
}

// tellRecorder calls one of the recorder's methods with the host's path for p. The command may have made a file unreadable before it changes that.
func (c *call) tellRecorder(before func(*recorder.Recorder, *recorder.Call, string), p *resolvedPath) {
	switch {
	case c.recorder == nil:
	case p.class == unlinked && p.file >= 0:
		c.withReadSearch(func() { c.recorder.BeforeReuse(p.file) })
	case p.class == named:
		source := c.Config.Source(p.path)
		if source == "" {
			return
		}
		defer c.recorded.Forget()
		if source == p.path && p.dir >= 0 && p.bareName() == path.Base(source) && (p.isAbsent() || p.kind() == rules.File) {
			c.recorded.HasOpen(source, p.dir, p.undoInfo())
		}
		c.withReadSearch(func() { before(c.recorder, &c.recorded, source) })
	}
}

func (p *resolvedPath) undoInfo() tree.Info {
	if p.isAbsent() {
		return tree.Info{}
	}
	return tree.InfoOf(&p.info)
}

func (c *call) saveBeforeChange(p *resolvedPath) {
	c.tellRecorder((*recorder.Recorder).BeforeChange, p)
}
func (c *call) saveBeforeWrite(p *resolvedPath) { c.tellRecorder((*recorder.Recorder).BeforeWrite, p) }
func (c *call) saveBeforeRemoval(p *resolvedPath) {
	c.tellRecorder((*recorder.Recorder).BeforeRemove, p)
}

func (c *call) saveBeforeRename(source, target *resolvedPath, exchange bool) {
	c.tellRecorder(func(r *recorder.Recorder, call *recorder.Call, from string) {
		r.BeforeRename(call, from, c.Config.Source(target.path), exchange)
	}, source)
}

// canBeRestored reports whether an undo would bring back what is about to be removed.
func (c *call) canBeRestored(p *resolvedPath) bool {
	return c.recorder != nil && c.recorder.CanRestore(c.Config.Source(p.path))
}
