// Package placeholder makes what a sandbox holds in place of a secret.
package placeholder

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const shortest = 20

// ShortestHidden is the length in bytes from which a secret's value is hidden in replies.
// A shorter one would match by chance, and hiding it would spoil what the sandbox downloads.
const ShortestHidden = 8

// For is the same in every run, because programs store their keys. It is as long
// as the value where it can be, so that hiding an echo moves no other byte.
func For(name string, length int) string {
	for length < shortest {
		length += 3 // a whole group of base64
	}
	sum := sha256.Sum256([]byte(name))
	return ("lnk_" + strings.Repeat(hex.EncodeToString(sum[:]), length/sha256.Size+1))[:length]
}
