//go:build linux

package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// The servers that are not HTTP.
const (
	source    = host + ":5001"
	tlsSource = host + ":5003"
	echo      = host + ":5002"
)

// route is a way for the load program to reach the servers.
type route struct {
	name   string
	prefix []string     // of the load program's command line
	server *lab.Process // a proxy that runs by itself
}

func (r route) command(b bench, args ...string) *lab.Cmd {
	line := slices.Concat(r.prefix, []string{"load"}, args)
	return b.Command(line[0], line[1:]...)
}

// serve starts the servers. They keep no record, unlike the lab's own, and have one certificate.
func (b bench) serve() {
	b.Internet.Point(host, "93.184.216.34")
	listen := func(address string) net.Listener {
		return b.Internet.Listen("tcp", strings.Replace(address, host, b.Internet.Address(host), 1))
	}
	go lab.Accept(listen(echo), echoBytes)
	secure := &tls.Config{Certificates: []tls.Certificate{b.Internet.CA.Issue(host)}}
	go lab.Accept(listen(source), sendForever)
	go lab.Accept(tls.NewListener(listen(tlsSource), secure), sendForever)
	page := http.NewServeMux()
	page.Handle("/", lab.Text("hello"))
	page.HandleFunc("/events", sendEvents)
	b.Internet.Serve(listen(host+":80"), page)
	b.Internet.Serve(tls.NewListener(listen(host+":443"), secure), page)
	b.Must(b.Do(func() error {
		return errors.Join(os.WriteFile("/proc/sys/net/ipv4/tcp_tw_reuse", []byte("1"), 0),
			os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("10000 65000"), 0))
	}))
}

// sendForever sends data without end, once the client has sent a byte.
func sendForever(conn net.Conn) {
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return
	}
	for block := make([]byte, 256<<10); ; {
		if _, err := conn.Write(block); err != nil {
			return
		}
	}
}

// sendEvents streams as a model does, and puts the time into each event.
func sendEvents(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for ; r.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
		fmt.Fprintf(w, "data: %d %s\n\n", time.Now().UnixNano(), strings.Repeat("token ", 20))
		_ = http.NewResponseController(w).Flush()
	}
}

// echoBytes echoes without splice, whose pipes would count against the user's quota.
func echoBytes(conn net.Conn) {
	for one := make([]byte, 1); ; {
		if _, err := conn.Read(one); err != nil {
			return
		}
		if _, err := conn.Write(one); err != nil {
			return
		}
	}
}

func (b bench) lnkRoute() route {
	return route{name: "lnk", prefix: lnkRun("--tcp", source, "--tcp", tlsSource, "--tcp", echo, "--read", b.Which("load"), "--")}
}

func (b bench) proxyRoutes() (routes []route) {
	standalone := func(port string, program string, args ...string) {
		server := b.Command("sh", append([]string{"-c", `exec "$@" >/dev/null 2>&1`, "sh", program}, args...)...).Start()
		b.WaitForPort("127.0.0.1:" + port)
		url := "=http://127.0.0.1:" + port
		routes = append(routes, route{program, []string{"env", "http_proxy" + url, "https_proxy" + url}, server})
	}
	if b.isInstalled("tinyproxy", "tinyproxy") {
		config := "Listen 127.0.0.1\nPort 8888\nMaxClients 4096\nTimeout 600\nLogLevel Critical\nFilterDefaultDeny Yes\n"
		config += fmt.Sprintf("Filter %q\n", b.Write("~/tinyproxy.hosts", "^"+host+"$\n"))
		standalone("8888", "tinyproxy", "-d", "-c", b.Write("~/tinyproxy.conf", config))
	}
	if b.isInstalled("smokescreen", "smokescreen") {
		standalone("4750", "smokescreen", "--listen-ip", "127.0.0.1", "--listen-port", "4750")
	}
	return routes
}

func (b bench) srtRoutes() []route {
	if srt := b.srt(); srt != nil {
		return []route{{name: "srt", prefix: srt}}
	}
	return nil
}

// trafficRoutes starts the servers and the peers, and returns every route to compare.
func (b bench) trafficRoutes() []route {
	b.serve()
	transparent := route{name: "lnk, proxy ignored", prefix: append(b.lnkRoute().prefix, "env", "HTTP_PROXY=", "http_proxy=", "HTTPS_PROXY=", "https_proxy=")}
	landlock := route{name: "lnk, Landlock", prefix: append([]string{"env", "LNK_BACKEND=landlock"}, b.lnkRoute().prefix...)}
	return slices.Concat([]route{{name: "direct"}, b.lnkRoute(), transparent, landlock}, b.proxyRoutes(), b.srtRoutes())
}

// medians runs a job of the load program on each route in turn.
func (b bench) medians(routes []route, rounds int, job, target string) (figures []float64) {
	samples := make([][]float64, len(routes))
	for range rounds {
		for i, r := range routes {
			var figure float64
			r.command(b, job, target, b.roundLength).Run().OK().JSON(&figure)
			samples[i] = append(samples[i], figure)
			b.Internet.Forget()
		}
	}
	for _, s := range samples {
		figures = append(figures, median(s))
	}
	return figures
}

func (b bench) traffic() {
	routes := b.trafficRoutes()
	bare, secure := b.medians(routes, b.downloads, "download", source), b.medians(routes, b.rounds, "download-tls", tlsSource)
	delay := b.medians(routes, b.rounds, "ping", echo)
	rows := []string{"\tbare MB/s\tof direct\tTLS MB/s\tof direct\tround trip µs\tadded µs"}
	for i, r := range routes {
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%.2f\t%.0f\t%.2f\t%.0f\t%+.0f",
			r.name, bare[i], bare[i]/bare[0], secure[i], secure[i]/secure[0], delay[i], delay[i]-delay[0]))
	}
	printTable(fmt.Sprintf("One tunnel (%d rounds of %s, %d when bare)", b.rounds, b.roundLength, b.downloads), rows)
}

func (b bench) requests() { b.requestRates("", "8 clients") }

func (b bench) curlRequests() {
	b.Need("curl")
	b.requestRates("curl-", "curl with 8 connections")
}

func (b bench) requestRates(jobPrefix, clients string) {
	routes, rows := b.trafficRoutes(), []string{""}
	for _, r := range routes {
		rows = append(rows, r.name)
	}
	for _, scheme := range []string{"https", "http"} {
		for _, job := range []string{"kept-alive", "new-connections"} {
			rows[0] += "\t" + scheme + " " + job
			for i, rate := range b.medians(routes, b.rounds, jobPrefix+job, scheme+"://"+host) {
				rows[i+1] += fmt.Sprintf("\t%.0f", rate)
			}
		}
	}
	printTable(fmt.Sprintf("Requests a second, from %s (%d rounds of %s)", clients, b.rounds, b.roundLength), rows)
}

func (b bench) events() {
	b.serve()
	b.Setenv("BENCH_TOKEN", "a-token-of-the-usual-length-0123456789abcdef")
	withSecret := route{name: "lnk, host with a secret", prefix: lnkRun("--secret", "BENCH_TOKEN@"+host, "--read", b.Which("load"), "--")}
	routes := []route{{name: "direct"}, b.lnkRoute(), withSecret}
	delays := make([][]float64, len(routes))
	for range b.rounds {
		for i, r := range routes {
			var round []float64
			r.command(b, "events", "https://"+host+"/events", strconv.Itoa(2*b.starts)).Run().OK().JSON(&round)
			delays[i] = append(delays[i], round...)
		}
	}
	rows := []string{"\tmedian µs\t99%\tadded µs"}
	for i, r := range routes {
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%.0f\t%+.0f", r.name, median(delays[i]), quantile(delays[i], 0.99), median(delays[i])-median(delays[0])))
	}
	printTable(fmt.Sprintf("Delay of a streamed event (%d events each)", len(delays[0])), rows)
}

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
		clients = append(clients, b.lnkRoute().command(b, "idle", echo, "0").Start().Expect("ready"))
	}
	total := 0.0
	for _, client := range clients {
		total += megabytes(processTree(client.PID))
	}
	for _, client := range clients {
		client.Wait().OK()
	}
	printTable(fmt.Sprintf("Memory of each of %d idle sandboxes", many), []string{"\tPSS MB", fmt.Sprintf("lnk\t%.1f", total/many)})
}

func (b bench) memory(title string, tunnels int, routes []route) {
	rows := []string{"\tPSS MB\tprocesses"}
	for _, r := range routes {
		client := r.command(b, "idle", echo, strconv.Itoa(tunnels)).Start().Expect("ready")
		top := client
		if r.server != nil {
			top = r.server
		}
		pids := processTree(top.PID)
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

// processTree is a process and its descendants, without the load program.
func processTree(top int) []int {
	pids := []int{top}
	for pid, line := range lab.Processes("") {
		if procField(pid, "status", "PPid:") == top && !strings.HasPrefix(line, "load ") {
			pids = append(pids, processTree(pid)...)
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
