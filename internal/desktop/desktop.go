// Package desktop shows notices and opens pages on the user's desktop.
package desktop

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"time"
)

// Desktop starts the system's own programs for the job.
type Desktop struct {
	// Find returns the path of a program that no sandbox can have written.
	Find func(name string) (string, error)
}

// Notify shows text, which must hold no markup.
func (d Desktop) Notify(text string) error {
	name, args := "notify-send", []string{"--", "lnk", text}
	if runtime.GOOS == "darwin" {
		name, args = "osascript", []string{"-e", "on run words", "-e", `display notification (item 1 of words) with title "lnk"`, "-e", "end run", "--", text}
	}
	path, err := d.Find(name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, path, args...)
	command.Dir = "/"
	return command.Run()
}

// ErrNoBrowser is Browser's error on a machine that can open no page.
var ErrNoBrowser = errors.New("this machine has no program that opens pages")

// Browser returns the program for Open.
func (d Desktop) Browser() (string, error) {
	name := "xdg-open"
	if runtime.GOOS == "darwin" {
		name = "open"
	}
	path, err := d.Find(name)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoBrowser, err)
	}
	return path, nil
}

// Open shows an http(s) page. An opener that becomes the browser is left to run.
func Open(browser, page string) error {
	command := exec.Command(browser, page)
	command.Dir, command.SysProcAttr = "/", ownSession()
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(2 * time.Second):
		return nil
	}
}
