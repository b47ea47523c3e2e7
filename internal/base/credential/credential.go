// Package credential recognizes credentials in text, so that the user's git and tool settings can be copied into a sandbox
// without them. When in doubt, it treats a value as a credential.
package credential

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// redacted replaces a token in the path of a URL, so that a request still goes to the same host, and fails there.
const redacted = "REDACTED"

// lazy compiles a pattern on first use, so that it adds nothing to the start-up of lnk.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	urlPattern = lazy(`([A-Za-z][A-Za-z0-9+.-]*://)(\S*@)?([^\s/?#,|"'@]*)([^\s?#,|"']*)([?#][^\s,|"']*)?`)
	// parameter finds a property of a JDBC URL, as in ;password=x.
	parameter = lazy(`;[\w.-]+=[^;\s"']*`)
	uuid      = lazy(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
	// assignment and option find a name that is given a literal value, as in TOKEN=x, "Authorization: x" or --password x.
	assignment = lazy(`([\w.-]+)["']?[=:]\s*["']?[^\s$"']`)
	option     = lazy(`(?:^|\s)(-[\w.-]{2,})\s+["']?[^\s$"'-]`)
	// passwordOption finds the short options with which curl, sshpass, mysql and openssl take a password.
	passwordOption = lazy(`\bcurl\b.*\s(-\w*u|--user)\s*["']?[^\s$"']|\b(sshpass|mysql|login)\b.*\s-p\s*["']?[^\s$"']|\bopenssl\b.*\s-[kK]\s+["']?[^\s$"']|(?i:\bbearer)\s+[^\s$]`)
)

// IsName reports whether a setting, option or variable of this name contains a credential, or says where to get one.
func IsName(name string) bool {
	lower := strings.ToLower(name)
	if containsAny(lower, "token passw passphrase secret credential username apikey authorization authident npmauth keyfile certfile keyring cookie header") {
		return true
	}
	words := strings.FieldsFunc(lower, func(r rune) bool { return !unicode.IsLetter(r) })
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"auth", "oauth", "goauth", "key", "pass", "pw", "pwd", "otp", "pat"}, word)
	})
}

// IsReference reports whether text is only the name of a variable, as in ${NPM_TOKEN}.
func IsReference(text string) bool {
	name, opens := strings.CutPrefix(text, "${")
	name, closes := strings.CutSuffix(name, "}")
	return opens && closes && !strings.ContainsFunc(strings.TrimRight(name, "?:-"), func(r rune) bool { return !isAlphanumeric(r) && r != '_' && r != '.' })
}

// RedactURLs returns text without the user names, passwords, queries and tokens of the URLs in it.
func RedactURLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	text = parameter().ReplaceAllStringFunc(text, func(pair string) string {
		if name, value, _ := strings.Cut(pair[1:], "="); (IsName(name) || strings.EqualFold(name, "user")) && !IsReference(value) {
			return ""
		}
		return pair
	})
	var out strings.Builder
	for {
		at := urlPattern().FindStringSubmatchIndex(text)
		if at == nil {
			return out.String() + text
		}
		out.WriteString(text[:at[0]])
		text = text[at[0]:]
		// In a list such as GOPROXY, the @ of a later URL does not end this one's password.
		length := firstURLEnd(text)
		parts := urlPattern().FindStringSubmatch(text[:length])
		scheme, user, host, path := parts[1], parts[2], parts[3], parts[4]
		// The @ of an npm scope or a revision follows a host and a slash.
		if before, after, found := strings.Cut(user, "/"); found && isHost(before) {
			host, path, user = before, "/"+after+host+path, ""
			path, _, _ = strings.Cut(path, "?")
		}
		out.WriteString(scheme + keptUser(scheme, user) + host + withoutTokens(host, path))
		text = text[len(parts[0]):]
	}
}

// firstURLEnd returns the offset of the separator before a second URL, or the length of text.
func firstURLEnd(text string) int {
	start := strings.Index(text, "://") + len("://")
	if next := strings.Index(text[start:], "://"); next >= 0 {
		if separator := strings.LastIndexAny(text[start:start+next], ",|\"' "); separator >= 0 {
			return start + separator
		}
	}
	return len(text)
}

func isHost(text string) bool {
	name, port, _ := strings.Cut(text, ":")
	return strings.Trim(port, "0123456789") == "" && !strings.Contains(text, "@") && (strings.Contains(name, ".") || name == "localhost" || name == "")
}

// keptUser keeps references to variables, and the account of an ssh URL, which is no secret.
func keptUser(scheme, user string) string {
	name, password, hasPassword := strings.Cut(strings.TrimSuffix(user, "@"), ":")
	switch {
	case hasPassword && IsReference(password) && !hasToken(name), !hasPassword && (IsReference(name) || strings.Contains(scheme, "ssh")):
		return user
	}
	return ""
}

func withoutTokens(host, path string) string {
	segments := strings.Split(path, "/")
	for i := 1; i < len(segments); i++ {
		segment := segments[i]
		// These services put the token before the account's name.
		leads := i == 1 && len(segments) > 2 && segments[2] != "" && segment != "public" && segment != "basic" &&
			(strings.HasSuffix(host, ".fury.io") && segments[2] != "simple" || host == "dl.cloudsmith.io")
		follows := slices.Contains([]string{"t", "auth", "token", "priv"}, segments[i-1])
		if segment != "" && !IsReference(segment) && (leads || follows || hasToken(segment) && !uuid().MatchString(segment)) {
			segments[i] = redacted
		}
	}
	return strings.Join(segments, "/")
}

// Contains reports whether free text, such as a command line, seems to contain a credential.
func Contains(text string) bool {
	if !strings.ContainsAny(text, " \t\n=:") {
		return hasToken(text)
	}
	if RedactURLs(text) != text || hasToken(text) || hasPasswordOption(text) {
		return true
	}
	matches := append(assignment().FindAllStringSubmatch(text, -1), option().FindAllStringSubmatch(text, -1)...)
	return slices.ContainsFunc(matches, func(match []string) bool { return IsName(match[1]) })
}

// hasPasswordOption first looks for the pattern's words, since compiling it would slow every start down.
func hasPasswordOption(text string) bool {
	return containsAny(strings.ToLower(text), "curl sshpass mysql login openssl bearer") && passwordOption().MatchString(text)
}

func containsAny(text, parts string) bool {
	for part := range strings.FieldsSeq(parts) {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// LooksRandom reports whether text has a run of letters and digits that looks random.
func LooksRandom(text string) bool {
	const minLength, minChanges = 16, 5
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isAlphanumeric(r) }) {
		changes := 0
		for i := 1; i < len(run); i++ {
			was, is := rune(run[i-1]), rune(run[i])
			if unicode.IsDigit(was) != unicode.IsDigit(is) || unicode.IsLower(was) && unicode.IsUpper(is) {
				changes++
			}
		}
		if len(run) >= minLength && changes >= minChanges {
			return true
		}
	}
	return false
}

// hasToken reports whether text has a word that looks random, or that starts as the tokens of a well-known service do.
func hasToken(text string) bool {
	const minLength = 16
	if LooksRandom(text) {
		return true
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isAlphanumeric(r) && r != '_' && r != '-' }) {
		for prefix := range strings.FieldsSeq("ghp_ gho_ ghs_ github_pat_ glpat- xoxb- xoxp- sk- pypi-Ag AKIA") {
			if len(word) >= minLength && strings.HasPrefix(word, prefix) {
				return true
			}
		}
	}
	return false
}

func isAlphanumeric(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}
