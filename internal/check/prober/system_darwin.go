package prober

func (t Try) makeOnLinux() error { return unknown(t.Op) }
