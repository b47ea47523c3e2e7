//go:build linux

package landlock_test

import (
	"os"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func TestAServerTakesAnyPortAndSeesItsOwnAddresses(t *testing.T) {
	l := start(t)
	l.Serve(l.Listen("tcp", "127.0.0.1:8000"), lab.Text("the host's"))
	python(l, `
import errno, socket
def attempt(call, *args):
    try:
        return call(*args) and "ok"
    except OSError as error:
        return errno.errorcode[error.errno]
print(attempt(socket.create_connection, ("127.0.0.1", 8000)))
for family, bound, dialed, port in (2, "", "127.0.0.1", 8000), (2, "127.0.0.1", "127.0.0.1", 80), (10, "::", "::1", 80):
    with socket.create_server((bound, port), family=family) as server:
        client = socket.create_connection((dialed, port))
        accepted, _ = server.accept()
        client.send(b"hello")
        print(accepted.recv(5).decode(), server.getsockname()[:2], accepted.getsockname()[:2] == client.getpeername()[:2] == (dialed, port),
            attempt(lambda: socket.create_server((bound, port), family=family)))
    print(attempt(socket.create_connection, (dialed, port)))
print(socket.if_nameindex(), socket.gethostname(), attempt(socket.socket(type=socket.SOCK_DGRAM).bind, ("", 5000)))
`).Run().OK().Prints("ECONNREFUSED\nhello ('0.0.0.0', 8000) True EADDRINUSE\nECONNREFUSED\nhello ('127.0.0.1', 80) True EADDRINUSE\nECONNREFUSED\n" +
		"hello ('::', 80) True EADDRINUSE\nECONNREFUSED\n[(1, 'lo')] lnk ENOTSUP").Says("can't use UDP")
}

func TestADatagramThatIsNotDeliveredIsReported(t *testing.T) {
	const report = "a UDP datagram was not delivered"
	const sockets = `
import contextlib, signal, socket
server, client = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 0))
inside = ("127.0.0.1", server.getsockname()[1])
with contextlib.suppress(OSError):
    `
	l := start(t)
	for _, send := range []string{`client.sendto(b"x", inside)`, `client.sendmsg([b"x"], [], 0, inside)`, `client.connect(inside); client.send(b"x")`} {
		python(l, sockets+send+"\nsignal.pause()").Start().Expect(report).Signal(os.Kill).Wait()
	}
	python(l, sockets+`client.connect(inside); socket.getaddrinfo("name.invalid", 80)`).Run().OK().Omits(report)
}

func TestAClientWaitsForAFullQueueUntilTheServerEnds(t *testing.T) {
	python(start(t), `
import socket, threading
server = socket.create_server(("", 80), backlog=1)
queued = [socket.create_connection(("127.0.0.1", 80)) for _ in range(2)]
threading.Timer(0.1, server.accept).start()
queued.append(socket.create_connection(("127.0.0.1", 80)))
print("connected")
threading.Timer(0.1, server.close).start()
try:
    socket.create_connection(("127.0.0.1", 80))
except ConnectionRefusedError:
    print("refused")
`).Run().OK().Prints("connected\nrefused")
}

func TestPortsAreForwardedAndPublished(t *testing.T) {
	l := start(t)
	l.Need("curl", "python3")
	l.Serve(l.Listen("tcp", "127.0.0.1:8000"), lab.Text("the host's"))
	l.Sandbox("curl -fsS localhost:8000").Fails().Says("--port 8000")
	l.Sandbox("curl -fsS localhost:8000", "--port", "8000").OK().Prints("the host's")
	l.Sandbox("curl -fsS localhost:8000", "--port", "7990-8010").OK().Prints("the host's")

	l.Write("page", "the sandbox's")
	l.SandboxCommand("python3 -u -m http.server 8000", "--publish", "9000:8000").Start().Expect("Serving")
	l.Sh("curl -fsS localhost:9000/page").OK().Prints("the sandbox's")
}

func TestClientsThatIgnoreTheProxyReachOnlyGrantedHosts(t *testing.T) {
	l := start(t)
	l.Need("curl")
	l.Internet.Handle("example.com", lab.Text("hello"))
	l.Sandbox("curl -fsS --noproxy '*' https://example.com").Fails().Says("--internet-host example.com")
	l.Sandbox("curl -fsS --noproxy '*' -k https://" + l.Internet.Address("example.com")).Fails()
	l.Internet.SawNothing()
	l.Sandbox("curl -fsS --noproxy '*' https://example.com && curl -fsS https://example.com", "--internet-host", "example.com").OK().Prints("hellohello")
}

func TestAbstractSocketsAreTheSandboxsOwn(t *testing.T) {
	l := start(t)
	l.Listen("unix", "@taken")
	python(l, `
import socket
client, server, second = (socket.socket(socket.AF_UNIX) for _ in range(3))
print(client.connect_ex("\0taken") != 0)
server.bind("\0taken"); server.listen(); client.connect("\0taken")
print(server.getsockname(), client.getpeername())
server.close(); second.bind("\0taken")
`).Run().OK().Prints("True\nb'\\x00taken' b'\\x00taken'")
}

func TestSocketsThatAreClosedUnusedDoNotPileUp(t *testing.T) {
	l := start(t)
	running := python(l, `
import os, socket
for _ in range(5000):
    socket.socket().close()
print("init", os.getppid(), "ready"); input()
`).Start().Expect("ready")
	init := strings.Fields(running.Stdout())[1]
	l.Sh(`test $(ls /proc/$(awk '/^PPid/ {print $2}' /proc/$1/status)/fd | wc -l) -lt 600`, init).OK()
	running.Type("\n").Wait().OK()
}

func TestToolsFindTheServersInsideAndNoOther(t *testing.T) {
	l := start(t)
	l.Listen("tcp", "127.0.0.1:8001")
	python(l, `
import os, socket
server = socket.create_server(("127.0.0.1", 8000))
rows = [row.split() for row in open("/proc/net/tcp").readlines()[1:]]
print([(int(row[1][-4:], 16), int(row[9]) == os.fstat(server.fileno()).st_ino) for row in rows])
`).Run().OK().Prints("[(8000, True)]")
}

func TestAServerCannotRemoveTheCheckOfItsConnections(t *testing.T) {
	l := start(t)
	python(l, `
import socket, time
server = socket.create_server(("", 80))
server.setsockopt(socket.SOL_SOCKET, 68, 0) # SO_DETACH_REUSEPORT_BPF
socket.create_connection(("127.0.0.1", 80))
print("serving")
time.sleep(600)
`).Start().Expect("serving")
	// Without the check, about half of these would reach the server and not its decoy.
	l.Run("python3", "-c", `
import re, select, socket
ports = set(re.findall(r"0100007F:(\w+) 0+:0+ 0A", open("/proc/net/tcp").read()))
clients = {socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK): int(port, 16) for port in ports for _ in range(30)}
for client, port in clients.items():
    client.connect_ex(("127.0.0.1", port))
print(len(ports), len(select.select([], clients, [], 0.2)[1]))
`).OK().Prints("1 0")
}

func TestAFreePortIsFreeInside(t *testing.T) {
	l := start(t)
	l.Must(l.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("40000 40255"), 0) }))
	python(l, `
import socket
def free_port():
    with socket.socket() as probe:
        probe.bind(("", 0))
        return probe.getsockname()[1]
ports = {free_port() for _ in range(40)}
for _ in range(600): # This has the broker drop its copies of the probes.
    socket.socket().close()
servers = [socket.create_server(("", port)) for port in [*ports, *[0] * 40]]
print(len({server.getsockname() for server in servers}) - len(ports))
`).Run().OK().Prints("40")
}

func TestASocketInTransitOrOfAnEndedMainThreadStaysUsable(t *testing.T) {
	python(start(t), `
import ctypes, os, socket, threading
def crowd():
    for _ in range(600):
        socket.socket().close()
def serve(server, port):
    server.listen()
    socket.create_connection(("127.0.0.1", port))
    print("served", port)

sender, receiver = socket.socketpair()
with socket.socket() as server:
    server.bind(("", 80))
    socket.send_fds(sender, [b"x"], [server.fileno()])
crowd()
serve(socket.socket(fileno=socket.recv_fds(receiver, 1, 1)[1][0]), 80)

def after_main_thread():
    while "zombie" not in open(f"/proc/{os.getpid()}/status").read():
        pass
    server = socket.socket()
    server.bind(("", 81))
    crowd()
    serve(server, 81)
    os._exit(0)
threading.Thread(target=after_main_thread).start()
ctypes.CDLL(None).pthread_exit(0)
`).Run().OK().Prints("served 80\nserved 81")
}

func TestInHostModeASecondConnectGivesTheOutcome(t *testing.T) {
	python(start(t), `
import errno, select, socket
server = socket.create_server(("127.0.0.1", 8000))
for port in 8001, 8000:
    client = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    client.connect_ex(("127.0.0.1", port))
    select.select([], [client], [])
    print(client.connect_ex(("127.0.0.1", port)) in (0, errno.EISCONN))
client.close()
print(server.accept()[0].recv(1))
`, "--network-mode", "host").Run().OK().Prints("False\nTrue\nb''")
}
