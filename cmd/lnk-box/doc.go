// Command lnk-box is the part of lnk that creates a Linux sandbox. lnk starts it as the runner, which starts it again
// as libcontainer's init, and that executes it once more as the sandbox's PID 1. In the Landlock back end, the runner starts the init itself.
// It is static and present in every
// sandbox, so it also serves there as xdg-open and as the prober of `lnk sandbox check`, on any image.
package main
