//go:build linux

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func (b bench) idleTunnels() {
	b.serve()
	// srt is left out: it forks two processes for each tunnel, which swamps the machine.
	b.memory(fmt.Sprintf("Memory with %d idle tunnels", b.tunnels), b.tunnels, append([]route{b.lnkRoute()}, b.proxyRoutes()...))
}

func (b bench) idleSandbox() {
	b.memory("Memory of an idle sandbox", 0, append([]route{b.lnkRoute()}, b.srtRoutes()...))
	// Most of a lone sandbox's memory is its programs' code, which several share.
	const many = 10
	var clients []*lab.Process
	for range many {
		clients = append(clients, b.lnkRoute().command(b, "hold", echo, "0").Start().Expect("ready"))
	}
	total := 0.0
	for _, client := range clients {
		total += megabytes(family(client.PID))
	}
	for _, client := range clients {
		client.Wait().OK()
	}
	printTable(fmt.Sprintf("Memory of each of %d idle sandboxes", many), []string{"\tPSS MB", fmt.Sprintf("lnk\t%.1f", total/many)})
}

func (b bench) memory(title string, tunnels int, routes []route) {
	rows := []string{"\tPSS MB\tprocesses"}
	for _, r := range routes {
		client := r.command(b, "hold", echo, strconv.Itoa(tunnels)).Start().Expect("ready")
		top := client
		if r.server != nil {
			top = r.server
		}
		pids := family(top.PID)
		rows = append(rows, fmt.Sprintf("%s\t%.1f\t%d", r.name, megabytes(pids), len(pids)))
		client.Wait().OK()
	}
	printTable(title+", the client left out", rows)
}

func megabytes(pids []int) float64 {
	kilobytes := 0
	for _, pid := range pids {
		kilobytes += procField(pid, "smaps_rollup", "Pss:")
	}
	return float64(kilobytes) * 1024 / 1e6
}

// family is a process and its descendants, without the load program.
func family(top int) []int {
	pids := []int{top}
	for pid, line := range lab.Processes("") {
		if procField(pid, "status", "PPid:") == top && !strings.HasPrefix(line, "load ") {
			pids = append(pids, family(pid)...)
		}
	}
	return pids
}

// procField is the number after a label in one of a process's files, or 0 if the process has gone.
func procField(pid int, file, label string) (value int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut(string(text), "\n"+label)
	_, _ = fmt.Sscan(rest, &value)
	return value
}
