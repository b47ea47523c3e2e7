package host

import (
	"os"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/spec"
)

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
	return nil
}
