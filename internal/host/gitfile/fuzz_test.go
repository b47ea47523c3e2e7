package gitfile

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
)

// indexOfNames makes an index that has no stat data and no checksum.
func indexOfNames(version uint32, hashSize int, names ...string) []byte {
	order := binary.BigEndian
	index := order.AppendUint32(order.AppendUint32([]byte("DIRC"), version), uint32(len(names)))
	last := ""
	for _, name := range names {
		entry := order.AppendUint16(make([]byte, entryStatSize+hashSize), uint16(len(name)))
		if version == 4 {
			entry = append(append(append(entry, byte(len(last))), name...), 0)
		} else {
			entry = append(append(entry, name...), make([]byte, 8-(len(entry)+len(name))%8)...)
		}
		index, last = append(index, entry...), name
	}
	return append(index, make([]byte, hashSize)...)
}

// FuzzIndex checks that an index which passes can be listed, and has no path that leads out of the work tree.
func FuzzIndex(f *testing.F) {
	for _, version := range []uint32{2, 4} {
		for _, hashSize := range []int{sha1.Size, sha256.Size} {
			f.Add(indexOfNames(version, hashSize, ".gix/hooks/x", "a/.b/c"), hashSize == sha256.Size)
			f.Add(indexOfNames(version, hashSize, "a", "b/../../c"), hashSize == sha256.Size)
		}
	}
	f.Fuzz(func(t *testing.T, index []byte, usesSHA256 bool) {
		passes := len(index) > 0 && CheckIndex(index, usesSHA256) == nil
		isListed := EachStaged(index, func(_, name []byte) {
			parts := strings.Split(strings.ToLower(string(name)), "/")
			if bytes.HasPrefix(name, []byte("/")) || slices.Contains(parts, "..") || slices.Contains(parts, ".git") {
				t.Errorf("%q is listed", name)
			}
		})
		if passes && !isListed {
			t.Error("it passes, but can't be listed")
		}
		if changed := Restat(index, map[Stat]Stat{{Ino: 1}: {Ino: 2}}); len(changed) != len(index) {
			t.Errorf("Restat makes %d bytes of %d", len(changed), len(index))
		}
	})
}

// FuzzGuardTodo checks that every command of a rebase gets the guard, and gets it once.
func FuzzGuardTodo(f *testing.F) {
	f.Add([]byte("pick 1234567 A subject\nexec make test\r\n\tx echo 'a' # b\n# exec c"))
	f.Add([]byte(guard("true") + "\n" + guardPrefix + "'a'; b; 'c'" + guardSuffix))
	f.Fuzz(func(t *testing.T, todo []byte) {
		guarded := GuardTodo(todo)
		for line := range strings.Lines(string(guarded)) {
			words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) })
			if len(words) > 1 && (words[0] == "exec" || words[0] == "x") && !strings.HasPrefix(line, guardPrefix) {
				t.Errorf("%q has no guard", line)
			}
		}
		if again := GuardTodo(guarded); !bytes.Equal(again, guarded) {
			t.Errorf("%q then becomes %q", guarded, again)
		}
	})
}
