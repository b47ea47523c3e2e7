package spec

import (
	"maps"
	"net/textproto"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/tomlfile"
)

// The keys of a [secrets.NAME] table, besides its hosts, which are KeySecrets.
const (
	KeySecretHeader   Key = "secrets.header"    // NAME=HEADER
	KeySecretQuery    Key = "secrets.query"     // NAME=KEY
	KeySecretPath     Key = "secrets.path"      // NAME
	KeySecretPrefix   Key = "secrets.prefix"    // NAME=TEXT
	KeySecretAWSSigV4 Key = "secrets.aws_sigv4" // NAME
)

const (
	secretHostsName     = "hosts"
	maxSecretOptionSize = 64
)

// SecretOptions say where a secret goes besides the usual credential headers, and how its placeholder starts.
type SecretOptions struct {
	Header   []string `json:"header,omitempty"` // in canonical form
	Query    []string `json:"query,omitempty"`
	Path     bool     `json:"path,omitempty"`
	Prefix   string   `json:"prefix,omitempty"`
	AWSSigV4 bool     `json:"aws_sigv4,omitempty"`
}

func secretOptionKeys() []*keyRow {
	return []*keyRow{{
		key: KeySecretHeader, flag: "secret-header", arg: "NAME=HEADER", sample: `"X-Vault-Token"`, traits: worksUnconfined,
		usage: "another header that a secret may go into", opens: "sending a secret to its hosts in another header ({})",
		example: "sending a secret in another header ({})",
		field: secretOption(parseSecretHeader, func(o SecretOptions) []string { return o.Header },
			func(o *SecretOptions, header string) { o.Header = append(o.Header, header) }),
	}, {
		key: KeySecretQuery, flag: "secret-query", arg: "NAME=KEY", sample: `"api_key"`, traits: worksUnconfined,
		usage: "a key of a URL's query that a secret may go into", opens: "sending a secret to its hosts in a query ({})",
		example: "sending a secret in a query ({})",
		field: secretOption(parseQueryKey, func(o SecretOptions) []string { return o.Query },
			func(o *SecretOptions, key string) { o.Query = append(o.Query, key) }),
	}, {
		key: KeySecretPath, flag: "secret-path", arg: "NAME", sample: `true`, traits: worksUnconfined,
		usage: "a secret that may go into a URL's path", opens: "sending the secret {} to its hosts in a path",
		example: "sending your {} in a path",
		field:   secretSwitch(func(o *SecretOptions) *bool { return &o.Path }),
	}, {
		key: KeySecretPrefix, flag: "secret-prefix", arg: "NAME=TEXT", sample: `"xoxb-"`, traits: worksUnconfined,
		usage: "how a secret's placeholder starts, for a client that checks", opens: "a prefix for a secret's placeholder ({})",
		example: "a placeholder with a prefix ({})",
		field: secretOption(parsePrefix, func(o SecretOptions) []string { return strings.Fields(o.Prefix) },
			func(o *SecretOptions, prefix string) { o.Prefix = prefix }),
	}, {
		key: KeySecretAWSSigV4, flag: "secret-aws-sigv4", arg: "NAME", sample: `true`, traits: worksUnconfined,
		usage: "an AWS secret access key, with which the proxy signs requests", opens: "signing requests to its hosts with the AWS key {}",
		example: "calling AWS with your {}",
		field:   secretSwitch(func(o *SecretOptions) *bool { return &o.AWSSigV4 }),
	}}
}

// AWSSecretKeyName is the secret that is never put into a request, with or without aws_sigv4.
const AWSSecretKeyName = "AWS_SECRET_ACCESS_KEY" //nolint:gosec // a variable's name

// sendsSigningKey reports whether s would put a secret into requests, which other only signs them with.
func (s Spec) sendsSigningKey(name string, other Spec) bool {
	return name != AWSSecretKeyName && other.SecretOptions[name].AWSSigV4 && len(s.Secrets[name]) > 0 && !s.SecretOptions[name].AWSSigV4
}

// IsSecretOption reports whether the key is one of [SecretOptions].
func (k Key) IsSecretOption() bool { return strings.HasPrefix(string(k), sectionSecrets+".") }

func (k Key) isSecretSwitch() bool { return k == KeySecretPath || k == KeySecretAWSSigV4 }

func (k Key) isSecretList() bool { return k == KeySecretHeader || k == KeySecretQuery }

// secretOption is a field whose values are NAME=ITEM.
func secretOption(parse func(string) (string, error), items func(SecretOptions) []string, add func(*SecretOptions, string)) field {
	return field{
		many: true, takes: tomlfile.String,
		normalise: func(text string) (string, error) {
			name, item, _ := strings.Cut(text, "=")
			if err := checkSecretName(name); err != nil {
				return "", err
			}
			item, err := parse(item)
			return name + "=" + item, err
		},
		values: func(s *Spec) (values []string) {
			for _, name := range slices.Sorted(maps.Keys(s.SecretOptions)) {
				for _, item := range items(s.SecretOptions[name]) {
					values = append(values, name+"="+item)
				}
			}
			return values
		},
		put: func(s *Spec, text string) {
			name, item, _ := strings.Cut(text, "=")
			options := s.SecretOptions[name]
			add(&options, item)
			s.SecretOptions = withEntry(s.SecretOptions, name, options)
		},
	}
}

// secretSwitch is a field whose values are the names of the secrets that have it on.
func secretSwitch(in func(*SecretOptions) *bool) field {
	return field{
		many: true, takes: tomlfile.String,
		normalise: func(name string) (string, error) {
			if strings.Contains(name, "=") {
				return "", refuse("this flag takes only a secret's name").fix("leave out the = and what follows it")
			}
			return name, checkSecretName(name)
		},
		values: func(s *Spec) []string {
			return slices.DeleteFunc(slices.Sorted(maps.Keys(s.SecretOptions)), func(name string) bool { return !*in(new(s.SecretOptions[name])) })
		},
		put: func(s *Spec, name string) {
			options := s.SecretOptions[name]
			*in(&options) = true
			s.SecretOptions = withEntry(s.SecretOptions, name, options)
		},
	}
}

// isSecretItem checks an option's item. The errors never quote one, since a user may have given the secret's value instead.
func isSecretItem(text, punctuation string) bool {
	return text != "" && len(text) <= maxSecretOptionSize && madeOf(text, lower+upper+digits+punctuation)
}

func parseSecretHeader(name string) (string, error) {
	// The proxy itself acts on these, or removes them.
	const reserved = "Accept-Encoding Connection Content-Encoding Content-Length Expect Host Keep-Alive Proxy-Authorization Proxy-Connection Range Te Trailer Transfer-Encoding Upgrade"
	switch name = textproto.CanonicalMIMEHeaderKey(name); {
	case !isSecretItem(name, "-_."):
		return "", refuse("the secret's header is missing or is not a header's name").fix("name only the header, such as X-Vault-Token")
	case slices.Contains(strings.Fields(reserved), name):
		return "", refuse("a secret can't go into %s, which controls how a request is sent", name).fix("name the header that the API reads its key from")
	}
	return name, nil
}

func parseQueryKey(key string) (string, error) {
	if !isSecretItem(key, "-_.~[]$") {
		return "", refuse("the secret's query key is missing or is not a key's name").fix("name only the key, such as api_key")
	}
	return key, nil
}

// parsePrefix allows only what may stand as it is in a header or a URL.
func parsePrefix(prefix string) (string, error) {
	if !isSecretItem(prefix, "-_.:") {
		return "", refuse("a placeholder's prefix is 1 to %d letters, digits, and any of - _ . :", maxSecretOptionSize).fix("write one such as xoxb-")
	}
	return prefix, nil
}

// decodeSecret reads a secret: a list of hosts, or a table.
func (f *File) decodeSecret(secret *tomlfile.Node, os OS) error {
	if err := checkSecretName(secret.Name); err != nil {
		return located(err, f.origin(secret))
	}
	hosts := place{slot{KeySecrets, secret.Name}, os}
	if secret.Kind != tomlfile.Table {
		return f.addEntry(secret, hosts)
	}
	for _, n := range secret.Items {
		at := place{slot{Key(sectionSecrets + "." + n.Name), secret.Name}, os}
		switch {
		case n.Name == secretHostsName:
			at = hosts
		case slices.Contains(systems(), OS(n.Name)):
			return refuse("unknown key %s", n.Key()).fix("write [secrets.%s.%s]", n.Name, secret.Name).at(f.origin(n))
		case at.key.row() == nil:
			names := []string{secretHostsName}
			for _, row := range secretOptionKeys() {
				_, name := row.key.split()
				names = append(names, name)
			}
			best, _ := nearest(n.Name, names)
			return refuse("unknown key %s", n.Key()).fix("the nearest valid key is %s (of %s)", best, strings.Join(names, ", ")).at(f.origin(n))
		}
		if err := f.addEntry(n, at); err != nil {
			return err
		}
	}
	return nil
}

// decodeSecretOption reads a switch, a string, or for a header or a query also a list of strings.
func (f *File) decodeSecretOption(n *tomlfile.Node, at place) (*entry, error) {
	e, row, items, want := &entry{place: at, node: n}, at.key.row(), []*tomlfile.Node{n}, tomlfile.String
	if at.key.isSecretSwitch() {
		want = tomlfile.Bool
	} else if at.key.isSecretList() && n.Kind == tomlfile.List {
		items = n.Items
	}
	for _, item := range items {
		text := at.owner + "=" + item.Text()
		switch {
		case item.Kind != want:
			return nil, refuse("%s must be %s, not %s", n.Key(), want, item.Kind).fix("write %s = %s", n.Name, row.sample).at(f.origin(item))
		case want == tomlfile.Bool && item.Text() == off, at.key == KeySecretPrefix && item.Text() == "":
			continue
		case want == tomlfile.Bool:
			text = at.owner
		}
		text, err := row.normalise(text)
		if err != nil {
			return nil, located(err, f.origin(item))
		}
		e.grants = append(e.grants, Grant{at.key, text, f.origin(item)})
	}
	return e, nil
}

// secretTable returns the path of the table that a secret has in the long form.
func (p place) secretTable() []string {
	if p.os == "" {
		return []string{sectionSecrets, p.owner}
	}
	return []string{sectionSecrets, string(p.os), p.owner}
}

// hasSecretTable reports whether the file sets an option for the secret at a place.
func (f *File) hasSecretTable(at place) bool {
	return slices.ContainsFunc(f.entries, func(e *entry) bool { return e.key.IsSecretOption() && e.owner == at.owner && e.os == at.os })
}

// isList reports whether an entry, which may be nil, is written as a list.
func (e *entry) isList() bool { return e != nil && e.node.Kind == tomlfile.List }

// setSecretOption makes grants the whole of an option. It first turns a secret's list of hosts into a table.
func (f *File) setSecretOption(at place, grants []Grant) (*File, error) {
	if hosts := f.byPlace[place{slot{KeySecrets, at.owner}, at.os}]; hosts != nil && !hosts.isInSecretTable() {
		var err error
		if f, err = f.edited(f.doc.Nest(hosts.node, secretHostsName)); err != nil {
			return nil, err
		}
	}
	values := []any{}
	for _, g := range merge(grants) {
		values = append(values, g.tomlValue())
	}
	switch {
	case at.key.isSecretSwitch():
		return f.set(at, len(values) > 0)
	case len(values) == 1:
		return f.set(at, values[0])
	case at.key == KeySecretPrefix:
		return f.set(at, "")
	default:
		return f.set(at, values)
	}
}

func (e *entry) isInSecretTable() bool {
	return e.node.Parent.Key() == strings.Join(e.secretTable(), ".")
}
