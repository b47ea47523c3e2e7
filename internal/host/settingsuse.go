package host

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/host/toolsettings"
	"github.com/lnk-sandbox/lnk/oci"
)

// ErrOtherSettings is the error for a persistent HOME in which a running sandbox needs other settings files.
var ErrOtherSettings = errors.New("a running sandbox needs other copies of your tools' settings in the project's persistent HOME")

// settingsUse identifies what a sandbox needs of the settings files in its persistent HOME, which has one copy of each for all.
//
// Sandboxes with the same access follow the user's files together. Those with different access can share a HOME only if that
// makes no difference. Otherwise one would get settings that it hides, or lose its own to another's symlink.
type settingsUse struct {
	// access is a digest of where those files come from and what the policy does to them, and content one of the files.
	access, content string
}

// settingsUseOf takes the sandbox's own symlinks and files, by their paths in its HOME.
func (s Survey) settingsUseOf(own oci.RootPolicy) settingsUse {
	const length = 12
	// A map is printed in the order of its keys.
	content := digest(fmt.Sprintf("%q", own.Files))[:length]
	if s.Facts.OS == "" { // Nothing is known of a bundle's policy.
		return settingsUse{"bundle-" + content, content}
	}
	access := []string{fmt.Sprint(s.settingsSources, s.Facts.RootFS == "")}
	for _, name := range toolsettings.FileNames() {
		for link := range own.Links {
			if abspath.Within("/"+name, "/"+link) {
				access = append(access, name)
			}
		}
	}
	return settingsUse{digest(strings.Join(access, "\x00"))[:length], content}
}

// suffix ends the name of the sandbox's record.
func (u settingsUse) suffix() string { return "." + u.access + "." + u.content }

// settingsUseIn is the inverse of suffix.
func settingsUseIn(record string) (u settingsUse) {
	_, suffix, _ := strings.Cut(record, ".")
	u.access, u.content, _ = strings.Cut(suffix, ".")
	return u
}

func (u settingsUse) conflictsWith(other settingsUse) bool {
	return u.access != other.access && u.content != other.content
}
