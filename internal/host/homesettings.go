package host

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host/toolsettings"
)

// lastCopiedDir is the folder in a persistent HOME that has each settings file as lnk last wrote it. A file that differs from its
// copy there was changed inside the sandbox.
const lastCopiedDir = ".lnk-settings-v1"

// updateSettings brings the settings files of a persistent HOME up to date with the user's, and returns notices. The sandbox
// controls everything in that HOME, so all access goes through os.Root. With keepsOthers, no file is removed,
// because a running sandbox with other flags needs it.
func updateSettings(home *os.Root, files map[string]string, keepsOthers bool, skips func(name string) bool) (notices []string) {
	names := slices.Collect(maps.Keys(files))
	if !keepsOthers {
		names = append(names, copiedNames(home)...)
	}
	slices.Sort(names)
	for _, name := range slices.DeleteFunc(slices.Compact(names), skips) {
		changed, err := updateSettingsFile(home, name, files[name])
		if err != nil && files[name] != "" {
			remedy := "fix or remove that file"
			if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
				remedy = "make room on that disk"
			}
			notices = append(notices, fmt.Sprintf("your settings were not added to %s: %v; %s", path.Join(home.Name(), name), err, remedy))
		} else if leftOut := toolsettings.LeftOut(files[name]); changed && leftOut != "" {
			notices = append(notices, leftOutNotice("~/"+name, leftOut))
		}
	}
	return notices
}

// copiedNames returns the settings files that lnk has copied before.
func copiedNames(home *os.Root) []string {
	folder, err := home.OpenFile(lastCopiedDir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer folder.Close()
	const maxCopies = 1000 // The sandbox may have filled the folder.
	copies, _ := folder.Readdirnames(maxCopies)
	return slices.DeleteFunc(toolsettings.FileNames(), func(name string) bool {
		return len(copies) < maxCopies && !slices.Contains(copies, url.PathEscape(name))
	})
}

func leftOutNotice(file, settings string) string {
	return fmt.Sprintf("the sandbox's %s lacks these settings of yours, which might contain a credential: %s; set them inside, or in the project", file, settings)
}

func updateSettingsFile(home *os.Root, name, now string) (changed bool, err error) {
	copyName := path.Join(lastCopiedDir, url.PathEscape(name))
	before, _ := store.ReadIn(home, copyName, toolsettings.MaxSize)
	if len(before) == 0 && now == "" {
		return false, nil
	}
	inside, err := store.ReadIn(home, name, toolsettings.MaxSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if string(before) == now && len(inside) > 0 {
		return false, nil
	}
	text, err := toolsettings.Update(name, string(before), now, string(inside))
	if err == nil && text != string(inside) {
		err = replaceIn(home, name, text)
	}
	if err != nil {
		return false, err
	}
	return true, replaceIn(home, copyName, now)
}

// replaceIn writes a file whole, since another sandbox may be reading it. An empty text removes the file.
func replaceIn(home *os.Root, name, text string) error {
	if text == "" {
		if err := home.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	return store.WriteIn(home, name, []byte(text))
}
