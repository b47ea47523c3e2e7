//go:build !linux

package signal

// comesFrom is always true, since only Linux tells simply whose a connection is.
func comesFrom(int, string, string) bool { return true }
