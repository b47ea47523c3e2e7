package sandbox

// Only the tests' build of lnk chooses the macOS back end on Linux.
var _ = newSeatbelt
