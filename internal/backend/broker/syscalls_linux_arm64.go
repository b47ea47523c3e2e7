package broker

// legacyCalls is empty, since this architecture has only the forms that take a dirfd.
func legacyCalls(Mode) []trappedCall { return nil }

func legacyLookupCalls() []trappedCall { return nil }
