// Package view gives a sandbox that has no mount namespace the files that config.json's mounts describe.
//
// A [View] maps each path that a command uses to the place on the host that stands for it. A path in a bind mount
// is that mount's source. Every other path is in the view's own folder, which takes the place of the root file
// system: it has /tmp, the generated files of /etc, and the empty folders that lead to the grants. So a path that is
// not granted does not exist, as in a container. The file broker resolves every path through the view.
package view
