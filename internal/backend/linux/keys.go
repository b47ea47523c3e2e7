package linux

import "github.com/lnk-sandbox/lnk/spec"

// handledKeys are the keys of config.json that a Linux sandbox enforces. It refuses any other.
var handledKeys = []spec.Key{
	// By namespaces, Landlock, seccomp and cgroups. The Landlock back end refuses user_namespaces and an image.
	spec.KeyNetworkMode, spec.KeyCommands, spec.KeyUserNamespaces, spec.KeyMemory, spec.KeyPids, spec.KeyCPUs,
	// By the runner and the file broker.
	spec.KeyWritableRoot, spec.KeyAsRoot,
	// By the proxy, which is the only way out of the sandbox.
	spec.KeyHosts, spec.KeyTCP, spec.KeyRequests, spec.KeyDenyHosts, spec.KeyPerMinute, spec.KeyLANHosts, spec.KeySecrets,
	spec.KeySecretHeader, spec.KeySecretQuery, spec.KeySecretPath, spec.KeySecretPrefix, spec.KeySecretAWSSigV4,
	// By the supervisor.
	spec.KeyPorts, spec.KeyPublish, spec.KeyBrowserHosts, spec.KeyTools, spec.KeyEnvPass, spec.KeyTimeout,
	// These open only parts of a Mac, so there is nothing to enforce.
	spec.KeyListParents, spec.KeyListen, spec.KeyConnectBack, spec.KeyTrustd, spec.KeyDeveloperTools,
}
