// Command supervisor drives the Go API for the tests. Its arguments run in a
// sandbox, and each line of its input is the sandbox.toml to change to.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func parse(line string) spec.Spec {
	file, err := spec.Parse("input", []byte("mode = 'workspace-write'\n"+strings.ReplaceAll(line, ";", "\n")))
	if err != nil {
		log.Fatal(err)
	}
	return file.For(spec.Linux)
}

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	var output strings.Builder
	box, err := sandbox.Start(ctx, sandbox.Options{
		Spec: parse(""), Args: os.Args[1:], Stdin: strings.NewReader("given\n"), Stdout: &output, Stderr: &output,
	})
	if err != nil {
		log.Fatalf("kind %s: %v", sandbox.KindOf(err), err)
	}
	fmt.Println("started")
	for lines, count := bufio.NewScanner(os.Stdin), 1; lines.Scan(); count++ {
		switch err := box.Update(parse(lines.Text())); {
		case errors.Is(err, sandbox.ErrNeedsRestart):
			fmt.Println(count, "needs a restart")
		case err != nil:
			fmt.Println(count, "failed:", err)
		default:
			fmt.Println(count, "changed")
		}
	}
	cancel()
	result, err := box.Wait()
	fmt.Printf("status %d, error %v, output %q\n", result.Status, err, output.String())
	fmt.Println("ended:", errors.Is(box.Update(parse("")), sandbox.ErrEnded))
}
