// Package child says how a process that lnk starts is tied to lnk, on each system.
package child
