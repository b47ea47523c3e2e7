// Package landlock has what both Linux back ends need to know about Landlock. The packages below it are the Landlock back end,
// which confines a command where there are no namespaces:
//
//   - box is its runner, which starts the init and serves as the broker.
//   - view stands in for the mount namespace, sockets for the network namespace, and processes for the others.
//   - trap is how the last two reach the broker, held keeps its copies of what it makes, and detour redirects the calls that a broker can't make for a command.
//
// There, Landlock lets a command open no file, and bind or connect no socket. The broker makes those calls for it.
package landlock
