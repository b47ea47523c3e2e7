//go:build linux

package pid1

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/oci"
)

// listedPrograms returns the real paths of the files and folders that may be executed
// under [commands]: the listed programs, and what each needs in order to run. It is never nil.
// trustsRoot is for a writable root that no command has changed yet.
func (f files) listedPrograms(commands []string, env environment, trustsRoot bool) []string {
	set := f.newProgramSet(env, trustsRoot)
	for _, command := range commands {
		set.addCommand(command)
	}
	// lnk's own helpers, such as xdg-open, only talk to the proxy.
	return f.realPaths(append(set.paths, f.list(oci.HelperDir)...))
}

// namedPrograms does the same for the program that the user named.
func (f files) namedPrograms(path string, env environment, trustsRoot bool) []string {
	set := f.newProgramSet(env, trustsRoot)
	set.add(path)
	return f.realPaths(set.paths)
}

func (f files) realPaths(paths []string) []string {
	existing := []string{}
	for _, path := range paths {
		if real, err := f.realPath(path); err == nil {
			existing = append(existing, real)
		}
	}
	return existing
}

func (f files) newProgramSet(env environment, trustsRoot bool) *programSet {
	return &programSet{files: f, seen: map[string]bool{}, dirs: f.trustedPath(env.get("PATH"), trustsRoot), rustupHome: env.get("RUSTUP_HOME")}
}

type programSet struct {
	files
	dirs, paths []string
	seen        map[string]bool
	rustupHome  string
}

// trustedPath leaves out the folders of PATH in which a sandbox could have put
// a program under an allowed name.
func (f files) trustedPath(search string, trustsRoot bool) []string {
	var dirs []string
	for _, dir := range append([]string{"/usr/local/bin", "/usr/bin", "/bin"}, filepath.SplitList(search)...) {
		if dir = filepath.Clean(dir); f.isReadOnly(dir) || trustsRoot && isOnRootMount(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func isOnRootMount(dir string) bool {
	var root, info unix.Statx_t
	return filepath.IsAbs(dir) && unix.Statx(unix.AT_FDCWD, "/", 0, unix.STATX_MNT_ID, &root) == nil &&
		unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_MNT_ID, &info) == nil && info.Mnt_id == root.Mnt_id
}

func (s *programSet) addCommand(name string) {
	if strings.Contains(name, "/") {
		s.add(name)
		return
	}
	for _, dir := range s.dirs {
		s.add(filepath.Join(dir, name))
	}
}

func (s *programSet) add(path string) {
	s.addRustTool(path)
	real, err := s.realPath(path)
	if err != nil || s.seen[real] {
		return
	}
	s.seen[real] = true
	if info, err := s.stat(real); err != nil || !info.Mode().IsRegular() {
		return
	}
	s.paths = append(s.paths, real)
	for _, interpreter := range s.interpreters(real) {
		s.addCommand(interpreter)
	}
	prefix := filepath.Dir(filepath.Dir(real))
	switch filepath.Base(path) {
	case "git":
		s.paths = append(s.paths, prefix+"/lib/git-core", prefix+"/libexec/git-core")
	case "go":
		s.paths = append(s.paths, prefix+"/pkg/tool")
	case "cc", "c++", "gcc", "g++":
		s.paths = append(s.paths, prefix+"/lib/gcc", prefix+"/libexec/gcc")
		s.addCommand("as")
		s.addCommand("ld")
	case "cargo":
		s.addCommand("rustc")
	case "rustc":
		s.paths = append(s.paths, prefix+"/lib/rustlib")
	}
}

// addRustTool follows one of rustup's proxies, which are all one file, to that tool of each toolchain.
func (s *programSet) addRustTool(path string) {
	proxy, err := s.stat(path)
	rustup, rustupErr := s.stat(filepath.Join(filepath.Dir(path), "rustup"))
	dir := filepath.Join(s.rustupHome, "toolchains")
	if err != nil || rustupErr != nil || !os.SameFile(proxy, rustup) || !s.isReadOnly(dir) || abspath.Within(path, dir) {
		return
	}
	for _, toolchain := range s.list(dir) {
		s.add(filepath.Join(toolchain, "bin", filepath.Base(path)))
	}
}

// interpreters returns what the kernel starts for a program: its loader, or its
// #! line's program and the one that `env` would go on to.
func (f files) interpreters(path string) []string {
	text := f.head(path)
	line, isScript := bytes.CutPrefix(text, []byte("#!"))
	if !isScript {
		return f.elfInterpreter(path, text)
	}
	line, _, _ = bytes.Cut(line, []byte("\n"))
	words := strings.Fields(string(line))
	if len(words) > 1 && filepath.Base(words[0]) == "env" {
		for _, word := range words[1:] {
			if !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
				return []string{words[0], word}
			}
		}
	}
	return words[:min(1, len(words))]
}

// elfInterpreter reads only the program headers, because elf.Open would also link in DWARF and two decompressors.
func (f files) elfInterpreter(path string, head []byte) []string {
	var header elf.Header64
	if _, err := binary.Decode(head, binary.LittleEndian, &header); err != nil || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return nil
	}
	file, err := f.open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	segments := make([]elf.Prog64, header.Phnum)
	if binary.Read(io.NewSectionReader(file, int64(header.Phoff), 1<<22), binary.LittleEndian, segments) != nil {
		return nil
	}
	for _, segment := range segments {
		if elf.ProgType(segment.Type) == elf.PT_INTERP {
			name, _ := io.ReadAll(io.NewSectionReader(file, int64(segment.Off), int64(min(segment.Filesz, headSize))))
			return []string{string(bytes.TrimRight(name, "\x00"))}
		}
	}
	return nil
}

// hasCRLFShebang reports whether a script's #! line has a CR, which the kernel takes as part of the program's name.
func (f files) hasCRLFShebang(script string) bool {
	names := f.interpreters(script)
	return len(names) > 0 && bytes.Contains(f.head(script), []byte(names[0]+"\r\n"))
}
