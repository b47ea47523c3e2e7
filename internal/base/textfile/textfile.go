// Package textfile turns the bytes of a file, as an editor saved it, into UTF-8. Only the
// parser of git's config handles a byte-order mark itself, since it must read exactly what git reads.
//
// A mark is removed, and UTF-16 that follows one is converted. All other bytes pass
// unchanged, even invalid ones, so a caller that needs valid UTF-8 must check for it.
package textfile

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader decodes r as it is read.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Decode decodes a whole file.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // The decoder can't fail.
	return text
}
