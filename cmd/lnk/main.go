// Command lnk runs commands and agents in a sandbox.
//
//go:debug decoratemappings=0
//go:debug updatemaxprocs=0
package main

import (
	"os"

	"github.com/lnk-sandbox/lnk/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
