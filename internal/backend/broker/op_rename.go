//go:build linux

package broker

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
)

// rename is the handler of the rename calls. A rename changes what other paths mean, so it takes the exclusive lock.
func (c *call) rename(from, to pathArg, flags int) error {
	const known = unix.RENAME_NOREPLACE | unix.RENAME_EXCHANGE | unix.RENAME_WHITEOUT
	if flags&^known != 0 || flags&unix.RENAME_EXCHANGE != 0 && flags != unix.RENAME_EXCHANGE {
		return unix.EINVAL
	}
	c.exclusive = true
	source, err := c.resolve(from, followNever)
	if err != nil {
		return c.reportUnresolved(rules.Rename, err)
	}
	target, err := c.resolve(to, followNever)
	if err != nil {
		return c.reportUnresolved(rules.Write, err)
	}
	if err := c.checkRenameMounts(source, target); err != nil {
		return err
	}
	perform := func() error { return unix.Renameat2(source.dir, source.name, target.dir, target.name, uint(flags)) }
	switch {
	case source.mountID() != target.mountID(), source.isDots(), target.isDots():
		// The kernel refuses these.
		return perform()
	case source.class == descriptorOnly || target.class == descriptorOnly:
		return unix.EACCES
	case source.isAbsent():
		return c.notFound(rules.Rename, source)
	case source.statErr != nil:
		return source.statErr
	case flags&unix.RENAME_NOREPLACE != 0 && target.stat() == nil:
		return unix.EEXIST
	case flags&unix.RENAME_EXCHANGE != 0 && target.isAbsent():
		return unix.ENOENT
	case c.Mode.Nested && (source.isMountPoint() || target.isMountPoint()):
		return unix.EBUSY
	case c.Rules.IsHomeSymlink(source.path) || c.Rules.IsHomeSymlink(target.path):
		return c.move(source, target, perform)
	}
	if err := errors.Join(c.guardPIDFile(rules.Rename, source), c.guardPIDFile(rules.Remove, target),
		c.guardSharedHomeSymlink(rules.Rename, source), c.guardSharedHomeSymlink(rules.Remove, target)); err != nil {
		return err
	}
	if source.class == commandOwned || target.class == commandOwned || c.Rules.IsFree(source.path) && c.Rules.IsFree(target.path) && c.isOnWritableMount(source) {
		if c.Mode.LandlockBacked {
			return errPassToKernel
		}
		return perform()
	}
	if err := errors.Join(c.awaitSave(rules.Rename, source), c.awaitSave(rules.Remove, target)); err != nil {
		return err
	}
	if flags&(unix.RENAME_EXCHANGE|unix.RENAME_WHITEOUT) != 0 {
		return c.renameBothWays(source, target, flags, perform)
	}
	return c.move(source, target, perform)
}

// decideRename asks the rules about both names and about all that moves along, and refuses what they do not allow.
func (c *call) decideRename(source, target *resolvedPath) (rules.Plan, error) {
	var plan rules.Plan
	if err := c.askRules(func() { plan = c.Rules.Move(source.path, target.path, c.disk()) }); err != nil {
		return plan, err
	}
	plan.Decision = c.decideInRoot(rules.Rename, plan.Decision, source, target)
	if plan.Action > rules.Review {
		op := rules.Rename
		if plan.Path == target.path {
			op = source.kind().Making()
		}
		return plan, c.refuse(op, plan.Decision, "")
	}
	return plan, nil
}

func (c *call) move(source, target *resolvedPath, perform func() error) error {
	plan, err := c.decideRename(source, target)
	if err != nil {
		return err
	}
	if !plan.InWritableHostFolder() {
		return perform()
	}
	if locked := c.checkoutWithLock(source.path); locked != nil {
		if err := c.commitCheckout(locked, source); err != nil {
			return err
		}
	}
	if err := errors.Join(c.flushBeforeMove(source), c.releaseName(target)); err != nil {
		return err
	}
	if err := c.reviewArrivals(plan, source.path); err != nil {
		return err
	}
	if source.kind() != rules.Folder {
		c.journalChange(source, false)
		c.journalChange(target, false)
	}
	c.saveBeforeRename(source, target, false)
	wasGitDir, err := c.beforeMove(source, target)
	if err != nil {
		return err
	}
	if plan.Action == rules.Review {
		err = c.moveReviewed(source, target, plan.Decision)
	} else {
		err = perform()
	}
	if err == nil {
		c.afterMove(source, target, wasGitDir)
	}
	return err
}

// moveReviewed installs a copy of the file, since its writer may still have it open.
func (c *call) moveReviewed(source, target *resolvedPath, d rules.Decision) error {
	if err := c.installFrom(source, target, d); err != nil || source.path == target.path {
		return err
	}
	c.saveBeforeRemoval(source)
	return unix.Unlinkat(source.dir, source.name, 0)
}

// renameBothWays also puts something at the old name. That is allowed only where neither name has a rule.
func (c *call) renameBothWays(source, target *resolvedPath, flags int, perform func() error) error {
	forth, err := c.decideRename(source, target)
	if err != nil {
		return err
	}
	back := rules.Plan{Decision: c.Rules.Decide(rules.MakeSpecial, source.path, c.disk())}
	if flags&unix.RENAME_EXCHANGE != 0 {
		if back, err = c.decideRename(target, source); err != nil {
			return err
		}
	}
	for _, plan := range []rules.Plan{forth, back} {
		if plan.Action != rules.Allow || plan.Format != "" || len(plan.Inside) > 0 || plan.NewGitDir != "" || plan.InWritableHostFolder() && isGitDirMarker(plan.Path) {
			if plan.Rule == rules.Writable {
				plan.Rule = rules.GitInternal
			}
			return c.refuse(rules.Rename, plan.Decision, "")
		}
	}
	for _, pair := range [][2]*resolvedPath{{source, target}, {target, source}} {
		if _, err := c.beforeMove(pair[0], pair[1]); err != nil {
			return err
		}
	}
	c.saveBeforeRename(source, target, flags&unix.RENAME_EXCHANGE != 0)
	defer c.disks.Flush()
	return perform()
}

// link is the handler of link and linkat. The rules must allow both the new name and a change of the file.
func (c *call) link(from, to pathArg, flags int) error {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	c.exclusive = true
	s := fileArg{pathArg: from, flags: flags & unix.AT_EMPTY_PATH}
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		s.flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	source, err := c.resolveFile(s)
	if err != nil {
		return c.reportUnresolved(rules.Read, err)
	}
	op := source.kind().Making()
	target, err := c.resolve(to, followNever)
	switch {
	case err != nil:
		return c.reportUnresolved(op, err)
	case target.isDots() || target.stat() == nil:
		return unix.EEXIST
	case !target.isAbsent():
		return target.statErr
	case strings.HasSuffix(target.name, "/"):
		return unix.ENOENT
	}
	d, err := c.decide(op, target)
	switch {
	case err != nil:
		return err
	case c.canPassToKernel(d, target):
		return errPassToKernel
	case d.Action > rules.Review:
		return c.refuse(op, d, "")
	case source.kind() == rules.Folder, source.info.Mnt_id != target.mountID():
		// The kernel refuses these.
		return hardLink(source, target)
	case c.crossesViewMounts(source, target):
		return unix.EXDEV
	}
	return c.linkAllowed(source, target, d)
}

func hardLink(source, target *resolvedPath) error {
	return unix.Linkat(unix.AT_FDCWD, procFDPath(source.file), target.dir, target.name, unix.AT_SYMLINK_FOLLOW)
}

func (c *call) linkAllowed(source, target *resolvedPath, d rules.Decision) error {
	own, err := c.decide(rules.HardLink, source)
	switch {
	case err != nil:
		return err
	case own.Action != rules.Allow && own.Rule == rules.GitInternal:
		// A local clone tries this for every pack, and copies what it can't link.
		return unix.EXDEV
	case own.Action != rules.Allow:
		return c.refuse(rules.HardLink, own, "")
	}
	if err := c.awaitSave(rules.HardLink, source); err != nil {
		return err
	}
	if err := c.prepareChange(target, d, source.kind(), false); err != nil {
		return err
	}
	if c.saveBeforeChange(source); d.Action == rules.Review {
		err = c.installFrom(source, target, d)
	} else {
		err = hardLink(source, target)
	}
	return c.recordIfCreated(target, source.kind(), err)
}
