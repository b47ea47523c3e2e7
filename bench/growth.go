//go:build linux

package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// growth times each job at one size and at ten times that.
func (b bench) growth() {
	b.serve()
	b.GitInit(".")
	tenfold := func(what string, size int, command func(size int) []string) {
		b.race("Ten times the "+what, 2*b.rounds-1, []contender{
			{Name: strconv.Itoa(size), Args: command(size)}, {Name: strconv.Itoa(10 * size), Args: command(10 * size)},
		})
	}
	listing := func(table, key string, item func(i int) string) func(int) []string {
		return func(size int) []string {
			items := make([]string, size)
			for i := range items {
				items[i] = strconv.Quote(item(i))
			}
			file := b.Write(fmt.Sprintf("~/%s-%d.toml", key, size), fmt.Sprintf("[%s]\n%s = [%s]\n", table, key, strings.Join(items, ", ")))
			return lnkRun("--sandbox-file", file, "--write", ".", "--", "true")
		}
	}
	calls := func(size int, flags ...string) []string {
		prefix := b.lnkRoute().prefix
		return slices.Concat(prefix[:len(prefix)-1], flags, []string{"--", "load", "hold", echo, strconv.Itoa(size)})
	}
	tenfold("granted folders", b.grants, listing("files", "read", func(i int) string { return b.Mkdir(fmt.Sprint("~/read/", i)) }))
	tenfold("hidden folders", b.grants, listing("files", "hide", func(i int) string { return b.Mkdir(fmt.Sprint(b.Project, "/hide/", i)) }))
	tenfold("hosts", 10*b.grants, listing("internet", "hosts", func(i int) string { return fmt.Sprintf("host%d.example", i) }))
	tenfold("connections", b.tunnels/10, func(size int) []string { return calls(size) })
	tenfold("calls in the log", b.tunnels/10, func(size int) []string {
		name := fmt.Sprint("log-", size)
		b.Run("lnk", calls(size, "--name", name)[1:]...).OK()
		return []string{"lnk", "sandbox", "log", "--name", name}
	})
}
