// Package files does the work of the file tool and of memory's search. It runs in
// a sandbox made from the agent's file, so the kernel holds it to that, links included.
package files

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/state"
)

const (
	page    = link.MaxResult - 1<<10
	maxEdit = 8 << 20
)

// Do makes a call, and returns what to tell the model.
func Do(s link.Settings, call link.FileCall) (string, error) {
	path := s.Locate(call.Path)
	switch {
	case call.Op == link.OpSearch:
		return search(os.DirFS(s.Home), call.Query)
	case call.Op == link.OpList:
		return list(path)
	case call.Path == "":
		return "", errors.New("path is missing")
	case call.Op == link.OpRead:
		return read(path, call.Offset)
	case call.Op == link.OpWrite && call.Content != nil:
		return write(s, path, []byte(*call.Content))
	case call.Op == link.OpEdit && call.Old != "" && call.New != nil:
		return edit(s, path, call.Old, *call.New)
	}
	return "", errors.New("an argument is missing")
}

func read(path string, offset int64) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "", errors.Join(err, fmt.Errorf("%s is not a regular file", path))
	}
	if offset < 0 || offset > info.Size() {
		return "", fmt.Errorf("offset must be from 0 to its size, %d", info.Size())
	}
	data, err := io.ReadAll(io.NewSectionReader(file, offset, page))
	if end := bytes.LastIndexByte(data, '\n'); len(data) == page && end > 0 {
		data = data[:end+1]
	}
	text := link.Text(data)
	if strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s is not text; it has %d bytes", path, info.Size())
	}
	if next := offset + int64(len(data)); next < info.Size() {
		text += fmt.Sprintf("\n(it has %d bytes; read on with offset %d)", info.Size(), next)
	}
	return text, err
}

func list(path string) (string, error) {
	entries, err := os.ReadDir(path)
	var text strings.Builder
	for _, entry := range entries {
		if text.WriteString(entry.Name()); entry.IsDir() {
			text.WriteByte('/')
		}
		text.WriteByte('\n')
	}
	return text.String(), err
}

// write replaces a file whole or not at all.
func write(s link.Settings, path string, data []byte) (string, error) {
	// The sandbox would also take a write to its own /tmp, which ends with this call.
	if path = link.RealPath(path); !s.MayWrite(path) {
		return "", fmt.Errorf("%s is outside the folders that you may change", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	done := fmt.Sprintf("wrote %d bytes to %s", len(data), path)
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return done, os.WriteFile(path, data, 0o644)
	} else if err != nil || !info.Mode().IsRegular() {
		return "", errors.Join(err, fmt.Errorf("%s is not a regular file", path))
	}
	old, err := os.OpenFile(path, os.O_WRONLY, 0) // a read-only file stays so
	if err != nil {
		return "", err
	}
	defer old.Close()
	if !s.MayWrite(filepath.Dir(path)) { // the grant is of this one file
		return done, os.WriteFile(path, data, 0)
	}
	temp := filepath.Join(filepath.Dir(path), ".lnk-"+rand.Text())
	defer os.Remove(temp)
	if err := errors.Join(os.WriteFile(temp, data, 0o600), os.Chmod(temp, info.Mode().Perm())); err != nil {
		return "", err
	}
	return done, os.Rename(temp, path)
}

func edit(s link.Settings, path, old, replacement string) (string, error) {
	data, err := state.ReadFile(path, maxEdit)
	if err != nil {
		return "", err
	}
	text := string(data)
	if lines := strings.Count(text, "\n"); lines > 0 && lines == strings.Count(text, "\r\n") { // read shows these as line feeds
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		old, replacement = crlf.Replace(old), crlf.Replace(replacement)
	}
	if count := strings.Count(text, old); count != 1 {
		return "", fmt.Errorf("old occurs %d times in %s, read as UTF-8, and must occur once", count, path)
	}
	return write(s, path, []byte(strings.Replace(text, old, replacement, 1)))
}
