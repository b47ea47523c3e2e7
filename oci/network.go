package oci

import "github.com/lnk-sandbox/lnk/spec"

// ProxyPort is the proxy's port on a Linux sandbox's own loopback.
const ProxyPort spec.Port = 15380
