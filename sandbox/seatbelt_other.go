//go:build !darwin

package sandbox

// probeSeatbelt has nothing to try off a Mac.
func probeSeatbelt() error { return nil }
