// Package sockets stands in for the network namespace of a sandbox that has none.
//
// The kernel reads a socket's address from memory that the caller can change, so no call that takes one may go to the
// kernel after a check. And a container's filter forbids pidfd_getfd, by which the broker could borrow the caller's socket.
// So the broker creates each socket itself, gives it to the caller, and keeps a copy until it is connected or listens.
// It makes every bind, listen and connect on that copy. From then on, all traffic is the kernel's alone.
//
//   - tcp.go: a server inside gets a free port of the host's loopback, whatever it asked for. A connection
//     goes to such a server or to the supervisor's proxy, and nowhere else. guard.go keeps other processes out.
//   - unix.go: a connection goes to a socket that the sandbox has bound, or that config.json grants.
//   - imitation.go: a datagram socket can send to any address with no connect, so the sandbox gets none. In place of UDP and netlink
//     it gets one end of a socket pair, at whose other end dns.go answers queries, and interfaces.go describes a loopback interface.
//   - names.go gives the caller the addresses that it expects, and not the real ones.
//
// In host mode, sockets other than Unix ones are real, and get the addresses that the caller asks for.
package sockets
