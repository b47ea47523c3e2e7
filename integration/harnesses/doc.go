// Package harnesses has real harnesses take a turn against a stand-in model. `make harnesses` installs them and runs it.
package harnesses
