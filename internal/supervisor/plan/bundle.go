package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/backend/container/rootfs"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/oci"
)

// WriteBundle writes the plan as a bundle into the absolute folder dir, and creates the folders that the bundle mounts.
func (p *Plan) WriteBundle(dir string) error {
	if p.Config.Policy.Process.Unconfined {
		return fault.New(fault.InvalidSpec, "with no sandbox there is no bundle").Fix("choose another --mode")
	}
	if err := p.checkBundleFolder(dir); err != nil {
		return err
	}
	text, err := p.Config.Encode()
	if err != nil {
		return err
	}
	// The settings files are put in place again when the bundle runs.
	if err := p.CreateFolders(); err != nil && !errors.Is(err, host.ErrOtherSettings) {
		return err
	}
	p.warnOfWritableBundle(dir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fault.New(fault.Refused, "%w", err).Fix("name a folder that you can write")
	}
	if p.Config.Runtime.Root.Path == oci.RootName {
		root := filepath.Join(dir, oci.RootName)
		if err := errors.Join(os.MkdirAll(root, 0o755), rootfs.Write(root, p.Config.Policy.Root)); err != nil {
			return err
		}
	}
	return store.WriteFile(filepath.Join(dir, oci.ConfigName), text)
}

// checkBundleFolder keeps a bundle from being written over anything but a bundle.
func (p *Plan) checkBundleFolder(dir string) error {
	if link, planted := host.UntrustedSymlink(p.User, p.Project, filepath.Join(dir, oci.RootName)); planted {
		return fault.New(fault.Refused, "%s is a symlink that a sandbox or a repository could have created", link).Fix("remove it, or name the folder by its real path")
	}
	file := filepath.Join(dir, oci.ConfigName)
	text, err := store.ReadFile(file, oci.MaxSize)
	if errors.Is(err, fs.ErrNotExist) || bytes.Contains(text, []byte(`"ociVersion"`)) {
		return nil
	}
	if errors.Is(err, syscall.ENOTDIR) {
		return fault.New(fault.Refused, "%s is not a folder", dir).Fix("name a folder, which need not exist yet")
	}
	return fault.New(fault.Refused, "%s exists, and is not part of a bundle", file).Fix("name another folder")
}

func (p *Plan) loadBundle() error {
	file := filepath.Join(p.Bundle, oci.ConfigName)
	text, err := store.ReadFile(file, oci.MaxSize)
	if err != nil {
		return fault.New(fault.InvalidBundle, "%w", err).Fix("name the folder that `lnk sandbox render --bundle DIR` wrote")
	}
	if err := p.readBundle(text); err != nil {
		if fault.KindOf(err) == fault.CannotConfine {
			return err
		}
		// Offset is the position of the faulty byte, counted from 1.
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && !json.Valid(text) {
			file += ":" + strconv.Itoa(1+bytes.Count(text[:min(max(syntax.Offset-1, 0), int64(len(text)))], []byte("\n")))
		} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("its JSON is empty or cut short")
		}
		return fault.New(fault.InvalidBundle, "%s: %w", file, err).Fix("fix that, or write the bundle again with `lnk sandbox render --bundle`")
	}
	p.warnOfWritableBundle(p.Bundle)
	return nil
}

// warnOfWritableBundle is needed because a bundle is read-only only to its own sandbox.
func (p *Plan) warnOfWritableBundle(dir string) {
	inProject := abspath.Within(dir, p.Project) && p.Project != "" && !abspath.Within(string(p.User), p.Project)
	if inProject || host.SandboxCouldHaveWritten(p.User, filepath.Join(dir, oci.ConfigName)) {
		p.Notice.Printf(notice.WritableBundle, "warning: other sandboxes can write %s, and so change what this bundle grants; keep it in a folder that no sandbox writes, such as ~/bundles", dir)
	}
}

// maxBundleEntries bounds the memory that a config.json takes, since "{}," decodes to fifty times its size.
const maxBundleEntries = 500_000

func (p *Plan) readBundle(text []byte) (err error) {
	// The commas in strings count too, since an annotation's string is decoded in turn.
	if bytes.Count(text, []byte(",")) > maxBundleEntries {
		return fmt.Errorf("it has more than %d entries", maxBundleEntries)
	}
	if p.Bundle, err = RealPath(p.Bundle); err != nil {
		return err
	}
	if p.Config, err = oci.Decode(text); err != nil {
		return err
	}
	if process := p.Config.Policy.Process; process.Unconfined || process.OS != p.OS {
		return errors.New("it does not describe a sandbox for this system")
	}
	if err := p.Config.Check(uint32(os.Getuid()), uint32(os.Getgid())); err != nil {
		return err
	}
	if err := host.ResolveBundle(p.Config, p.Bundle, p.User); err != nil {
		return err
	}
	return p.leaseBundleImage()
}
