// Command lnk runs commands and agents in a sandbox.
package main

import (
	"os"

	"github.com/lnk-sandbox/lnk/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
