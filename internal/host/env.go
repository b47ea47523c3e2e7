package host

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/abspath"
	"github.com/lnk-sandbox/lnk/spec"
)

// CAVariables name a file of the certificates that programs trust.
func CAVariables() []string {
	return strings.Fields(`SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT
		AWS_CA_BUNDLE CARGO_HTTP_CAINFO DENO_CERT NIX_SSL_CERT_FILE npm_config_cafile NPM_CONFIG_CAFILE`)
}

const harmlessVariables = "PATH TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION NO_COLOR COLUMNS LINES LANG LANGUAGE TZ"

func (s *surveyor) addEnvironment() error {
	env := s.Facts.Env
	env["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	harmless := strings.Fields(harmlessVariables)
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if (slices.Contains(harmless, name) || strings.HasPrefix(name, "LC_")) && (name != "PATH" || !s.WithImage) {
			env[name] = value
		}
	}
	env["USER"], env["LOGNAME"] = userName(), userName()
	env["TMPDIR"] = "/tmp"
	if s.Facts.UID == 0 && s.OS == spec.Linux {
		// As uid 0, tar would give files away, and fail.
		env["TAR_OPTIONS"] = "--no-same-owner"
	}
	for _, name := range append(CAVariables(), "SSL_CERT_DIR") {
		s.passCertificates(name)
	}
	return nil
}

// passCertificates lets a company's CA in, with the files that hold it.
func (s *surveyor) passCertificates(variable string) {
	var shown []string
	for _, path := range filepath.SplitList(os.Getenv(variable)) {
		found, err := resolveIn(s.Dir, path)
		if err != nil || !found.exists() || abspath.Within(string(s.User), found.path) || abspath.Within("/etc/ssl", found.path) {
			continue
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(s.Dir, path)
		}
		s.showIfThere(path)
		shown = append(shown, found.path)
	}
	if len(shown) > 0 {
		s.Facts.Env[variable] = strings.Join(shown, ":")
	}
}

// Certificates returns the PEM certificates in text, and nothing else that it holds.
func Certificates(text []byte) string {
	var kept strings.Builder
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			_ = pem.Encode(&kept, block)
		}
	}
	return kept.String()
}
