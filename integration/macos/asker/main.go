// Command asker tries each VERB TARGET pair of its arguments, undoes what it did, and prints a line for each: "yes", or why not.
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
)

func main() {
	for args := os.Args[1:]; len(args) > 1; args = args[2:] {
		if err := try(args[0], args[1]); err != nil {
			fmt.Printf("%q\n", err)
		} else {
			fmt.Println("yes")
		}
	}
}

func try(verb, target string) error {
	other := target + ".other"
	switch verb {
	case "read":
		return closed(os.Open(target))
	case "write":
		return closed(os.OpenFile(target, os.O_WRONLY, 0))
	case "create":
		return undo(closed(os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)), func() error { return os.Remove(target) })
	case "rename":
		return undo(os.Rename(target, other), func() error { return os.Rename(other, target) })
	case "link":
		return undo(os.Link(target, other), func() error { return os.Remove(other) })
	case "exec":
		cmd := exec.Command(target)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stderr, os.Stderr
		return cmd.Run()
	case "connect":
		if strings.HasPrefix(target, "/") {
			return closed(net.Dial("unix", target))
		}
		return closed(net.Dial("tcp", "127.0.0.1:"+target))
	case "listen":
		return closed(net.Listen("tcp", "127.0.0.1:"+target))
	}
	return errors.ErrUnsupported
}

func closed[T io.Closer](opened T, err error) error {
	if err == nil {
		_ = opened.Close()
	}
	return err
}

func undo(err error, back func() error) error {
	if err == nil {
		_ = back()
	}
	return err
}
