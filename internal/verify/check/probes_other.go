//go:build !linux

package check

// These probes exist only on Linux.

func (c *checker) addPathsExist(string)   {}
func (c *checker) addFlagChange(string)   {}
func (c *checker) addProcessControl(int)  {}
func (c *checker) addUnusualTCP(listener) {}
func (c *checker) addServer()             {}
func letCheckTrace()                      {}
