package redact

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/spec"
)

// goesInto reports whether the value may go into a header, whose name is in canonical form.
func (s *Secret) goesInto(header string) bool {
	return !s.isNeverSent() && (slices.Contains(credentialHeaders[:], header) || slices.Contains(s.options.Header, header))
}

// isNeverSent is true of an AWS secret key. A server splits a credential at its slashes, and may repeat the parts, which no mask would match.
func (s *Secret) isNeverSent() bool { return s.name == spec.AWSSecretKeyName || s.signsAWS() }

// injectURL puts the values into the path and the query, where their options say so. No other byte changes.
func injectURL(u *url.URL, secrets []*Secret) {
	for _, s := range secrets {
		if s.isNeverSent() {
			continue
		}
		if s.options.Path {
			u.Opaque = s.fillEscaped(u.Opaque, url.PathEscape)
			if written := u.EscapedPath(); strings.Contains(written, s.placeholder) {
				u.RawPath = s.fillEscaped(written, url.PathEscape)
				u.Path, _ = url.PathUnescape(u.RawPath)
			}
		}
		if len(s.options.Query) > 0 {
			u.RawQuery = s.fillQuery(u.RawQuery)
		}
	}
}

func (s *Secret) fillQuery(query string) string {
	pairs, filled := strings.Split(query, "&"), 0
	for i, pair := range pairs {
		written, value, _ := strings.Cut(pair, "=")
		// Some servers end a value at a semicolon, so what follows one could belong to another key.
		value, rest, hasRest := strings.Cut(value, ";")
		if key, _ := url.QueryUnescape(written); filled < maxCredentials && slices.Contains(s.options.Query, key) && strings.Contains(value, s.placeholder) {
			if pairs[i] = written + "=" + s.fillEscaped(value, escapeStrictly); hasRest {
				pairs[i] += ";" + rest
			}
			filled++
		}
	}
	return strings.Join(pairs, "&")
}

// fillEscaped replaces the first placeholder in a part of a URL. It does not if an unfinished escape comes
// before that: the server would then decode the start of the value, and could repeat the rest unmasked.
func (s *Secret) fillEscaped(text string, escape func(string) string) string {
	before, after, found := strings.Cut(text, s.placeholder)
	before, hasPrefix := strings.CutSuffix(before, s.prefix)
	if !hasPrefix {
		before = strings.TrimSuffix(before, url.QueryEscape(s.prefix))
	}
	if _, err := url.PathUnescape(before); !found || err != nil {
		return text
	}
	return before + escape(s.value) + after
}

// escapeStrictly escapes all but the unreserved characters. Not every server reads + as a space.
func escapeStrictly(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// Unreplaced is a placeholder that was sent to a server.
type Unreplaced struct {
	Reason string
	// Grant would have replaced it. It is zero if none would.
	Grant spec.Grant
}

// FindUnreplaced looks for a placeholder in a request that was sent. injected is what was passed to [Masker.Prepare].
// If the server accepted the request, a spare placeholder of a secret whose value went with it does not count.
func FindUnreplaced(out *http.Request, secrets []*Secret, injected, accepted bool) (Unreplaced, bool) {
	for _, s := range secrets {
		place, key, item := s.locate(out)
		switch {
		case place == "", accepted && injected && s.wasSent(out):
			continue
		case !injected:
			return Unreplaced{Reason: s.subject() + " is never sent over the internet in plain HTTP"}, true
		case s.isNeverSent():
			return Unreplaced{Reason: s.subject() + " only signs requests, and is never sent"}, true
		}
		found := Unreplaced{Reason: s.subject() + " does not go into " + place}
		if grant, err := spec.ParseFlag(strings.TrimPrefix(key.Flag(), "--"), s.name+item); err == nil {
			found.Grant, found.Reason = grant, found.Reason+" without "+s.setting(key, item)
		}
		return found, true
	}
	return Unreplaced{}, false
}

// wasSent reports whether a request has the value in one of the places that the secret goes into.
func (s *Secret) wasSent(out *http.Request) bool {
	hasValue := func(text string) bool {
		_, pair, _ := CutBasic(text)
		return strings.Contains(text, s.value) || strings.Contains(pair, s.value)
	}
	for name, values := range out.Header {
		if s.goesInto(name) && slices.ContainsFunc(values, hasValue) {
			return true
		}
	}
	return s.options.Path && hasValue(out.URL.Path) ||
		slices.ContainsFunc(s.options.Query, func(key string) bool { return slices.ContainsFunc(out.URL.Query()[key], hasValue) })
}

// setting spells an option as sandbox.toml does. item is "" for a switch, and otherwise starts with "=".
func (s *Secret) setting(key spec.Key, item string) string {
	value := "true"
	if item != "" {
		value = `"` + item[1:] + `"`
	}
	return strings.Replace(string(key), "secrets.", "[secrets."+s.name+"] ", 1) + " = " + value
}

// locate describes where the placeholder is in a request, if anywhere, and names the option for that place
// unless the secret already has it. The description repeats nothing of the request.
func (s *Secret) locate(out *http.Request) (place string, key spec.Key, item string) {
	const tooOdd = "a request of this form"
	for _, name := range slices.Sorted(maps.Keys(out.Header)) {
		text := strings.Join(out.Header[name], " ")
		_, pair, _ := CutBasic(text)
		switch {
		case name == "Referer", !strings.Contains(text+pair, s.placeholder): // a Referer only repeats an earlier URL
		case s.goesInto(name):
			return tooOdd, "", ""
		default:
			return "that header", spec.KeySecretHeader, "=" + name
		}
	}
	for pair := range strings.SplitSeq(out.URL.RawQuery, "&") {
		written, value, _ := strings.Cut(pair, "=")
		switch name, _ := url.QueryUnescape(written); {
		case !strings.Contains(value, s.placeholder):
		case slices.Contains(s.options.Query, name):
			return tooOdd, "", ""
		default:
			return "that key of the query", spec.KeySecretQuery, "=" + name
		}
	}
	switch {
	case !strings.Contains(out.URL.Path, s.placeholder):
		return "", "", ""
	case s.options.Path:
		return tooOdd, "", ""
	}
	return "the path", spec.KeySecretPath, ""
}
