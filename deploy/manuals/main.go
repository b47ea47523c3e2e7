// Command manuals writes lnk's man pages and shell completions beneath a share folder.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lnk-sandbox/lnk/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manuals DIR")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "manuals:", err)
		os.Exit(1)
	}
}

func write(share string) error {
	root := cli.Root()
	root.InitDefaultCompletionCmd()
	var err error
	folder := func(name string) string {
		dir := filepath.Join(share, name)
		err = errors.Join(err, os.MkdirAll(dir, 0o755))
		return dir
	}
	bash, zsh, fish, man := folder("bash-completion/completions"), folder("zsh/site-functions"), folder("fish/vendor_completions.d"), folder("man/man1")
	if err != nil {
		return err
	}
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(bash, "lnk"), true),
		root.GenZshCompletionFile(filepath.Join(zsh, "_lnk")),
		root.GenFishCompletionFile(filepath.Join(fish, "lnk.fish"), true),
		writePages(root, man),
	)
}
