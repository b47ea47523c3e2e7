package macos

import (
	"path"
	"strings"
)

// The links that xcode-select keeps. It reads the older only where the other is missing.
const (
	developerLink      = "/private/var/select/developer_dir"
	olderDeveloperLink = "/private/var/db/xcode_select_link"
)

// findDeveloperTools looks where xcode-select does, but for DEVELOPER_DIR, which could name any folder.
func (m *mac) findDeveloperTools() string {
	const commandLineTools = "/Library/Developer/CommandLineTools"
	for _, name := range []string{developerLink, olderDeveloperLink, "/Applications/Xcode.app/Contents/Developer", commandLineTools} {
		if dir, info := m.resolve(name); info != nil && (strings.HasSuffix(dir, ".app/Contents/Developer") || path.Base(dir) == "CommandLineTools") {
			return dir
		}
	}
	return commandLineTools
}

// developerPath holds the tools that the shims in /usr/bin stand for.
func (m *mac) developerPath() []string {
	if m.developer == "" {
		return nil
	}
	dirs := []string{m.developer + "/usr/bin"}
	if toolchain, info := m.resolve(m.developer + "/Toolchains/XcodeDefault.xctoolchain/usr/bin"); info != nil {
		dirs = append(dirs, toolchain)
	}
	return dirs
}

// findSDK returns what a shim would have told the compiler.
func (m *mac) findSDK() string {
	if m.developer == "" {
		return ""
	}
	for _, name := range []string{"/SDKs/MacOSX.sdk", "/Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk"} {
		if _, info := m.resolve(m.developer + name); info != nil {
			return m.developer + name
		}
	}
	return ""
}
