package host

import (
	"bytes"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
)

// MaxCAFileSize is the size of the largest file of certificates that lnk reads.
const MaxCAFileSize = 8 << 20

// CAVariables returns the environment variables that name a file of trusted certificates.
func CAVariables() []string {
	return strings.Fields(`SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT
		AWS_CA_BUNDLE CARGO_HTTP_CAINFO DENO_CERT NIX_SSL_CERT_FILE npm_config_cafile NPM_CONFIG_CAFILE
		GRPC_DEFAULT_SSL_ROOTS_FILE_PATH HTTPLIB2_CA_CERTS CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE PERL_LWP_SSL_CA_FILE HEX_CACERTS_PATH`)
}

// passCertificates passes on the variables that name the user's own certificate authorities, and exposes their files.
func (s *surveyor) passCertificates() {
	inside := map[string]string{}
	for _, variable := range append(CAVariables(), "SSL_CERT_DIR") {
		var exposed []string
		for _, path := range filepath.SplitList(os.Getenv(variable)) {
			if _, seen := inside[path]; !seen {
				inside[path] = s.exposeCertificates(path)
			}
			if inside[path] != "" {
				exposed = append(exposed, inside[path])
			}
		}
		if len(exposed) > 0 {
			s.Facts.Env[variable] = strings.Join(exposed, ":")
		}
	}
}

// exposeCertificates returns the path inside of a file or folder of certificates, or "". Private keys among them stay outside.
func (s *surveyor) exposeCertificates(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Dir, path)
	}
	found, ok := s.existing(path)
	if !ok || abspath.Within(string(s.User), found.path) || abspath.Within("/etc/ssl", found.path) {
		return ""
	}
	_, untrusted := s.untrustedSymlink(found)
	switch {
	case untrusted || s.isConcealed(found.path) || s.isGrantedOrSystem(found.path) || abspath.Within(found.path, "/etc/ssl/certs"):
	case found.isDir():
		s.exposeWithoutKeys(found.path)
		s.exposeSymlinks(found)
		return found.path
	default:
		if text, _ := store.ReadFile(found.path, MaxCAFileSize); containsPrivateKey(text) {
			return s.addCertificates(found.path, Certificates(text))
		}
	}
	s.exposeIfPresent(path)
	return found.path
}

// addCertificates adds a copy of a file's certificates to the sandbox, and returns its path inside.
func (s *surveyor) addCertificates(file, certificates string) string {
	name := "/.lnk/ca-" + digest(file)[:8] + ".pem"
	s.Facts.Root.Files[name] = certificates
	return name
}

// exposeWithoutKeys exposes a folder, except for its private keys and its subfolders, which no client searches.
func (s *surveyor) exposeWithoutKeys(dir string) {
	s.add(oci.Entry{Path: dir, Access: oci.Read, Kind: oci.Folder})
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		path := filepath.Join(dir, child.Name())
		switch {
		case s.granted.At(path) != oci.None:
		case child.IsDir():
			s.add(oci.Entry{Path: path, Access: oci.Seal, Kind: oci.Folder})
		case child.Type().IsRegular():
			if text, _ := store.ReadFile(path, MaxCAFileSize); containsPrivateKey(text) {
				s.add(oci.Entry{Path: path, Access: oci.Hide})
			}
		}
	}
}

func containsPrivateKey(text []byte) bool { return bytes.Contains(text, []byte("PRIVATE KEY-----")) }

// Certificates returns the PEM certificates in text, and drops everything else.
func Certificates(text []byte) string {
	var kept strings.Builder
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			_ = pem.Encode(&kept, block)
		}
	}
	return kept.String()
}

// passCAFiles adds files to the certificates that a variable names. It copies only certificates, because a setting could name any
// file.
func (s *surveyor) passCAFiles(variable string, files []string) {
	if own := os.Getenv(variable); filepath.IsAbs(own) {
		files = append(files, own)
	}
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	var certificates string
	for _, file := range files {
		found, ok := s.existing(file)
		if !ok || s.isConcealed(found.path) {
			continue
		}
		if len(files) == 1 && s.isVisible(found.path) {
			s.Facts.Env[variable] = found.path
			return
		}
		text, _ := store.ReadChecked(found.path, found.info, MaxCAFileSize)
		certificates += Certificates(text)
	}
	if certificates != "" {
		s.Facts.Env[variable] = s.addCertificates(variable, certificates)
	}
}
