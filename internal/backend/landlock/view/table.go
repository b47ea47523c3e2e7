//go:build linux

package view

import (
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/host/packaged"
	"github.com/lnk-sandbox/lnk/oci"
)

// Kind says what a view has at a path.
type Kind int

// The kinds. Those from Bound on are mounts.
const (
	// Folder is empty, but for the entries beneath it.
	Folder Kind = iota
	File
	Symlink
	// Bound is a file or a folder of the host.
	Bound
	// Device is one of the host's device files.
	Device
	// Kernel is the host's /proc or /dev/pts, of which the broker shows only the sandbox's own part.
	Kernel
	// Private is a writable folder that ends with the sandbox.
	Private
	// CoveredFile and CoveredFolder are empty, and take the place of something that is hidden.
	CoveredFile
	CoveredFolder
)

// Entry is one path of a view.
type Entry struct {
	Path string
	Kind Kind
	// Source is the host's path, or a symlink's target.
	Source           string `json:",omitzero"`
	Writable, NoExec bool   `json:",omitzero"`
	// Mode and Content are for what the view creates itself.
	Mode    fs.FileMode `json:",omitzero"`
	Content []byte      `json:",omitzero"`
}

// Table describes a view.
type Table struct {
	// Root is the view's own folder on the host.
	Root    string
	Entries []Entry
}

// TableOf returns the table for a config in the folder dir. mounts are those of its mounts that the broker needs.
func TableOf(config *oci.Config, mounts []specs.Mount, dir, root string) Table {
	t := Table{Root: root}
	for _, m := range mounts {
		t.Entries = append(t.Entries, entryOf(m, dir))
	}
	t.addDevices(config)
	// The host's System V objects are listed there.
	for _, name := range append([]string{"/proc/sysvipc"}, config.Runtime.Linux.MaskedPaths...) {
		t.Entries = append(t.Entries, Entry{Path: name, Kind: CoveredFile, Mode: 0o444})
	}
	access := config.View()
	for name, target := range config.Policy.Root.Links {
		if access.At(name) == oci.None {
			t.Entries = append(t.Entries, Entry{Path: name, Kind: Symlink, Source: target})
		}
	}
	for name, content := range config.Policy.Root.Files {
		if access.At(name) == oci.None {
			t.Entries = append(t.Entries, generatedFile(name, content))
		}
	}
	return t
}

func entryOf(m specs.Mount, dir string) Entry {
	e := Entry{Path: m.Destination, NoExec: slices.Contains(m.Options, "noexec") || slices.Contains(m.Options, "rnoexec")}
	switch access := oci.MountAccess(m); {
	case m.Type == "proc" || m.Type == "devpts":
		e.Kind, e.Source = Kernel, m.Destination
	case access == oci.Private:
		e.Kind, e.Writable, e.Mode = Private, true, fs.ModeSticky|0o777
	case access == oci.Hide && m.Type == "bind":
		e.Kind = CoveredFile
	case access == oci.Hide && slices.Contains(m.Options, "mode=111"):
		e.Kind, e.Mode = CoveredFolder, 0o111
	case access == oci.Hide:
		e.Kind = CoveredFolder
	case filepath.IsAbs(m.Source):
		e.Kind, e.Source, e.Writable = Bound, m.Source, access == oci.Write
	default:
		e.Kind, e.Source = Bound, filepath.Join(dir, m.Source)
	}
	return e
}

// addDevices adds what an OCI runtime puts into /dev.
func (t *Table) addDevices(config *oci.Config) {
	devices := strings.Fields("/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx")
	for _, granted := range config.Runtime.Linux.Devices {
		devices = append(devices, granted.Path)
	}
	for _, name := range devices {
		t.Entries = append(t.Entries, Entry{Path: name, Kind: Device, Source: name})
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		t.Entries = append(t.Entries, Entry{Path: path.Join("/dev", name), Kind: Symlink, Source: "/proc/self/fd" + target})
	}
}

func generatedFile(name, content string) Entry {
	e := Entry{Path: name, Kind: File, Mode: 0o644}
	if strings.HasPrefix(content, "#!") {
		e.Mode = 0o755
	}
	e.Content = []byte(content)
	return e
}

// AddPackaged adds the files of /etc and the folders of /run that the distribution's packages have.
func (t *Table) AddPackaged(config *oci.Config, entries []packaged.Entry) {
	access := config.View()
	for _, e := range entries {
		switch {
		case e.Kind == packaged.Folder && access.At(e.Path) == oci.Private:
			t.Entries = append(t.Entries, Entry{Path: e.Path, Mode: 0o755})
		case e.Kind != packaged.Folder && access.At(e.Path) == oci.None && config.Policy.ShowsPackaged(e.Path):
			t.Entries = append(t.Entries, Entry{Path: e.Path, Kind: File, Mode: e.Mode(), Content: e.Content})
		}
	}
}

// NetworkTables is the folder that stands in for /proc/net. Its files are empty, and the broker gives their content at each open.
const NetworkTables = "/.lnk/net"

// AddNetworkTables adds those files.
func (t *Table) AddNetworkTables(names iter.Seq[string]) {
	for name := range names {
		t.Entries = append(t.Entries, Entry{Path: path.Join(NetworkTables, name), Kind: File, Mode: 0o444})
	}
}

// WithoutFiles returns the table less its generated files, which is enough to find programs.
func (t Table) WithoutFiles() Table {
	isLeftOut := func(e Entry) bool {
		return e.Kind == File || e.Kind == Folder || e.Kind == CoveredFile && abspath.Within(e.Path, "/proc")
	}
	return Table{Root: t.Root, Entries: slices.DeleteFunc(slices.Clone(t.Entries), isLeftOut)}
}
