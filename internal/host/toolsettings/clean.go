package toolsettings

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/credential"
)

// These lists have the names of settings, and of variables without their tool's prefix, in the form that normalized returns.
const (
	// outputFolders name where a tool writes. The sandbox has its own, in its HOME.
	outputFolders = `cache cachedir cachefolder prefix tmp logsdir log storedir statedir globaldir globalbindir globalfolder virtualstoredir
		yarnofflinemirror targetdir builddir root localrepository src target tooldir toolbindir pythoninstalldir pythonbindir pythoncachedir
		projectenvironment installdir gopath gobin gocache gomodcache gotmpdir`
	// hostOnly make sense only outside: they name the host's proxy, programs and settings files.
	hostOnly = `proxy proxies httpproxy httpsproxy noproxy yarnpath userconfig globalconfig localprefix globalprefix initmodule nodegyp useragent
		npmversion configfile config rcfilename lastupdatecheck plugins include gocacheprog configuration clientcert httpscertfilepath httpskeyfilepath`
	caFiles = "cafile cert cainfo cafilepath httpscafilepath"
	// relativePaths start at the parent of cargo's folder, which is a different folder inside.
	relativePaths = "path paths directory localregistry"
	// harmless have names that only look like those of credentials.
	harmless = "alwaysauth npmalwaysauth authtype gosumdb"
)

func hasWord(list, word string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}
	return false
}

// normalized gives one spelling to cache-dir, cacheDir and CACHE_DIR.
func normalized(name string) string {
	return strings.ToLower(strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r == '-' || r == '_' || r == '.' }), ""))
}

// cleaner removes what must stay outside from one file, or from one variable.
type cleaner struct {
	*collector
	tool tool
	// file is "" for a variable.
	file string
	// hadCredential is set once a credential has been removed.
	hadCredential bool
	// suspicious are the keys that were left out only because they might contain a credential.
	suspicious []string
}

// clean returns the part of a value that the sandbox gets, or nil. path is the list of keys that leads to the value.
func (c *cleaner) clean(path []string, value any) any {
	key := ""
	if len(path) > 0 {
		key = normalized(path[len(path)-1])
	}
	if len(path) == 1 && c.tool.only != "" && !hasWord(c.tool.only, key) {
		return nil
	}
	// A table may be a registry or a scope that the user named. npm's include lists kinds of dependencies, and cargo's names files.
	_, isTable := value.(table)
	if hasWord(hostOnly, key) && (!isTable || c.tool.file == maven.file) && (key != "include" || c.tool.file == cargoFile) {
		c.hadCredential = c.hadCredential || credential.Contains(fmt.Sprint(value))
		return nil
	}
	switch value := value.(type) {
	case table:
		return c.cleanTable(path, value)
	case []any:
		return c.cleanList(path, value)
	case string:
		return c.cleanText(path, value)
	case bool:
		return value
	case map[any]any, nil:
		return nil
	}
	if c.cleanText(path, fmt.Sprint(value)) == nil {
		return nil
	}
	return value
}

func (c *cleaner) cleanTable(path []string, settings table) any {
	kept := table{}
	for _, key := range sortedKeys(settings) {
		// The key of an npm login is its registry's URL without the scheme.
		if url := "https:" + key; credential.RedactURLs(key) != key || strings.HasPrefix(key, "//") && credential.RedactURLs(url) != url || !strings.Contains(key, "/") && credential.Contains(key) {
			c.hadCredential = true
		} else if value := c.clean(append(slices.Clip(path), key), settings[key]); value != nil {
			kept[key] = value
		}
	}
	// A variable of cargo's [env] is invalid without its value.
	if _, had := settings["value"]; len(kept) == 0 || had && kept["value"] == nil {
		return nil
	}
	return kept
}

func (c *cleaner) cleanList(path []string, list []any) any {
	kept := []any{}
	var words []string
	for _, item := range list {
		value := c.clean(path, item)
		if word, ok := value.(string); ok {
			words = append(words, word)
		}
		if _, isTable := item.(table); value == nil && !isTable {
			return nil // the rest of a command line would mean something else
		} else if value != nil {
			kept = append(kept, value)
		}
	}
	if len(words) > 1 && credential.Contains(withoutURLs(strings.Join(words, " "))) {
		return c.omitSuspicious(path)
	}
	if len(kept) == 0 && len(list) > 0 {
		return nil
	}
	return kept
}

func (c *cleaner) cleanText(path []string, text string) any {
	name, bare := path[len(path)-1], unquoted(text)
	// As in //registry.example/:_authToken and @scope:registry.
	name = name[strings.LastIndex(name, ":")+1:]
	key := normalized(name)
	isFreeForm := c.tool.isFreeForm != nil && c.tool.isFreeForm(path)
	isCredential := credential.IsName(name) || key == "value" && len(path) > 1 && credential.IsName(path[len(path)-2])
	switch {
	case hasWord(harmless, key) && credential.RedactURLs(text) == text, bare == "", bare == "true", bare == "false":
		return text
	case credential.IsReference(bare) && !hasWord(caFiles+" "+outputFolders, key):
		c.defineReferences(text, !isCredential)
		return text
	case isCredential:
		// A credential provider names a program and is no secret itself. cargo runs it only when a registry asks for a login.
		c.hadCredential = c.hadCredential || !strings.Contains(key, "provider")
		return nil
	case hasWord(caFiles, key):
		if variable := c.tool.caVariable; variable != "" {
			c.CAFiles[variable] = append(c.CAFiles[variable], c.absolute(bare, c.Dir))
		}
		return nil
	case hasWord(outputFolders, key) && strings.ContainsAny(bare[:1], "/~$"):
		if c.file == "" && c.CanWrite(bare) {
			return text
		}
		return nil
	case hasWord(relativePaths, key) && c.tool.file == cargoFile && c.file != "":
		text = c.absolute(text, filepath.Dir(filepath.Dir(c.file)))
	}
	cleaned := credential.RedactURLs(text)
	c.hadCredential = c.hadCredential || cleaned != text
	if credential.Contains(withoutURLs(cleaned)) && (!strings.HasPrefix(bare, "/") || strings.ContainsAny(bare, " \t")) || isFreeForm && !isPlain(unquoted(cleaned)) {
		return c.omitSuspicious(path)
	}
	c.defineReferences(cleaned, true)
	return cleaned
}

func (c *cleaner) omitSuspicious(path []string) any {
	c.suspicious = append(c.suspicious, strings.Join(path, "."))
	return nil
}

// withoutURLs drops the words that credential.RedactURLs has already checked.
func withoutURLs(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(word string) bool {
		before, _, isURL := strings.Cut(word, "://")
		return isURL && !credential.IsName(before)
	}), " ")
}

// isPlain reports whether a value's form alone shows that it is no password: a small number, a version, a URL or a path.
func isPlain(value string) bool {
	const longestNumber = 5
	_, err := strconv.ParseFloat(value, 64)
	isVersion := strings.Contains(value, ".") && strings.Trim(value, "v0123456789.") == ""
	isLocation := (strings.Contains(value, "://") || strings.HasPrefix(value, "/") && !credential.Contains(value)) && !strings.ContainsAny(value, " \t\n")
	// A time in milliseconds is longer, and round.
	return err == nil && len(strings.TrimRight(value, "0")) <= longestNumber || isVersion || isLocation
}

// defineReferences sets each variable that text refers to, since pnpm and Yarn fail on one that is unset.
// Its value is empty unless it is a URL, a host or a boolean. A variable or a secret that the policy grants replaces it.
func (c *cleaner) defineReferences(text string, maySet bool) {
	for _, rest := range strings.Split(text, "${")[1:] {
		name, _, _ := strings.Cut(rest, "}")
		if !credential.IsReference("${"+name+"}") || c.tool.file == maven.file && !strings.HasPrefix(name, "env.") {
			continue
		}
		name = strings.TrimRight(strings.TrimPrefix(name, "env."), "?:-")
		value, isSet := c.env[name]
		if !isSet {
			continue
		}
		isURL := strings.HasPrefix(unquoted(text), "${") && strings.HasPrefix(value, "http") && isPlain(value)
		isHost := strings.Contains(text, "://${"+name+"}") && !strings.Contains(text, "@") && !credential.Contains(value)
		if isSetting := maySet && !credential.IsName(name); !isSetting || !isURL && !isHost && value != "true" && value != "false" {
			if isSetting && value != "" && !slices.Contains(c.LeftOutVariables, name) {
				c.LeftOutVariables = append(c.LeftOutVariables, name)
			}
			value = ""
		}
		c.Env[name] = credential.RedactURLs(value)
	}
}

// namedVariables are the settings that can't be recognized by a tool's prefix.
const namedVariables = `GOFLAGS GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE GOVCS GO111MODULE GOWORK GOEXPERIMENT GOFIPS140
	GOOS GOARCH GOAMD64 GOARM GOARM64 GO386 GOPATH GOBIN GOCACHE GOMODCACHE RUSTFLAGS RUSTDOCFLAGS RUSTC_WRAPPER
	MAVEN_OPTS MAVEN_ARGS MVNW_REPOURL NODE_ENV COREPACK_NPM_REGISTRY COREPACK_ENABLE_NETWORK HF_ENDPOINT PLAYWRIGHT_DOWNLOAD_HOST`

// cargoSettings are the sections of cargo's settings. Its other variables are set by cargo, for the programs that it runs.
const cargoSettings = "alias build encoded http incremental net profile registries registry resolver target term unstable"

// settingOf returns the tool that a variable configures, and the setting's name.
func settingOf(variable string) (t tool, name string, ok bool) {
	lower := strings.ToLower(variable)
	for _, prefix := range []string{"npm_config_", "pnpm_config_"} {
		if name, ok := strings.CutPrefix(lower, prefix); ok {
			return npm, name, true
		}
	}
	prefix, name, _ := strings.Cut(lower, "_")
	switch first, rest, _ := strings.Cut(name, "_"); {
	case hasWord(namedVariables, variable):
		return tool{}, variable, true
	case variable != strings.ToUpper(variable) || name == "":
	case prefix == "pip", prefix == "uv", prefix == "cgo":
		return tool{}, name, true
	case prefix == "yarn":
		return tool{caVariable: npmCA}, name, true
	case prefix == "cargo" && (first == "build" || first == "http"):
		return tool{}, rest, true
	case prefix == "cargo":
		return tool{}, name, hasWord(cargoSettings, first)
	}
	return tool{}, "", false
}

func (c *collector) collectVariables() {
	for _, variable := range slices.Sorted(maps.Keys(c.env)) {
		t, name, ok := settingOf(variable)
		// Package host passes on a variable that names a CA file, along with that file, whatever the policy.
		if !ok || strings.Contains(variable, "://") || hasWord("cafile cert cainfo", name) {
			continue
		}
		value := c.env[variable]
		cleaning := cleaner{collector: c, tool: t}
		if cleaned, ok := cleaning.clean([]string{name}, strings.ToValidUTF8(value, "?")).(string); ok {
			c.Env[variable] = cleaned
		} else if len(cleaning.suspicious) > 0 && !credential.IsName(name) {
			c.LeftOutVariables = append(c.LeftOutVariables, variable)
		}
	}
}
