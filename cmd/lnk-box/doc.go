// Command lnk-box is the part of lnk that makes a Linux sandbox. lnk starts it
// as the runner, which starts it again as libcontainer's init, and that becomes
// the sandbox's PID 1.
package main
