package spec_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/testutil/must"
	"github.com/lnk-sandbox/lnk/spec"
)

func secretFlags(t *testing.T, flags string) (grants []spec.Grant) {
	t.Helper()
	for flag := range strings.FieldsSeq(flags) {
		name, value, _ := strings.Cut(flag, "=")
		grants = append(grants, must.Get(spec.ParseFlag(name, value))(t))
	}
	return grants
}

func TestASecretAsATable(t *testing.T) {
	f := parse(t, `
[secrets]
SHORT = ["a.test"]
[secrets.KEY]
hosts = ["b.test"]
header = "x-vault-token"
query = ["key", "token"]
path = true
prefix = "xoxb-"
aws_sigv4 = false
[secrets.macos.KEY]
path = false
`)
	want := spec.SecretOptions{Header: []string{"X-Vault-Token"}, Query: []string{"key", "token"}, Path: true, Prefix: "xoxb-"}
	if s := f.For(spec.Linux); len(s.Secrets) != 2 || !reflect.DeepEqual(s.SecretOptions, map[string]spec.SecretOptions{"KEY": want}) {
		t.Errorf("on Linux: %+v, %+v", s.Secrets, s.SecretOptions)
	}
	if s := f.For(spec.MacOS); s.SecretOptions["KEY"].Path || len(s.Secrets["KEY"]) != 1 {
		t.Errorf("on a Mac: %+v, %+v", s.Secrets, s.SecretOptions)
	}
}

func TestBadSecretOptionsAreRefusedWithoutBeingQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"headers = ['A']": "nearest valid key is header", "header = 'A: hush'": "not a header's name", "header = 'host'": "controls how",
		"header = [1]": `header = "X-Vault-Token"`, "query = 'a=hush'": "not a key's name", "path = '/hush'": "path = true",
		"prefix = 'hush hush'": "letters, digits", "prefix = ['a']": `prefix = "xoxb-"`, "hosts = ['*']": "anyone's server",
		"linux.path = true": "[secrets.linux.KEY]",
	} {
		_, err := spec.Parse("f", []byte("[secrets.KEY]\n"+text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestSecretOptionsAreAllowedAndDenied(t *testing.T) {
	options := secretFlags(t, "secret-header=KEY=X-A secret-header=KEY=X-B secret-query=KEY=key secret-path=KEY secret-prefix=KEY=p-")
	host := secretFlags(t, "secret=KEY@b.test")
	for _, text := range []string{
		"", "[secrets]\nKEY = [\n'a.test' # kept\n]\nOTHER = ['a.test']\n", "secrets.KEY = ['a.test']", "secrets = { KEY = ['a.test'] }",
		"[secrets.KEY]\nhosts = ['a.test']\n", "[secrets]\nKEY = { hosts = ['a.test'] }", "[secrets.linux]\nKEY = ['a.test']",
	} {
		f := parse(t, text)
		want := must.Get(f.For(spec.Linux).With(host...))(t)
		for _, g := range append(options[:len(options):len(options)], host...) {
			before := f.For(spec.Linux)
			f = must.Get(f.Allow(spec.Linux, g))(t)
			if diff := spec.Compare(before, f.For(spec.Linux)); len(diff.Opens) != 1 || diff.Opens[0].Grant.String() != g.String() || len(diff.Closes) > 0 {
				t.Errorf("allowing %s made %+v:\n%s", g, diff, f.Bytes())
			}
		}
		if strings.Contains(text, "# kept") && !strings.Contains(string(f.Bytes()), "# kept") {
			t.Errorf("the comment is lost:\n%s", f.Bytes())
		}
		for _, g := range options {
			f = must.Get(f.Deny(spec.Linux, g))(t)
		}
		if got := f.For(spec.Linux); len(got.SecretOptions) > 0 || !reflect.DeepEqual(got.Secrets, want.Secrets) {
			t.Errorf("after denying every option:\n%s", f.Bytes())
		}
	}
}

func TestTheLastPrefixWins(t *testing.T) {
	f := must.Get(parse(t, "secrets.KEY.prefix = 'a-'").Allow(spec.Linux, secretFlags(t, "secret-prefix=KEY=b-")...))(t)
	if got := f.For(spec.Linux).SecretOptions["KEY"].Prefix; got != "b-" {
		t.Errorf("the prefix is %q in\n%s", got, f.Bytes())
	}
}

func TestTakingAwaySigningOpensTheKeyItself(t *testing.T) {
	const sent = "[secrets.KEY]\nhosts = ['a.test']\n"
	signing, signs := parse(t, sent+"aws_sigv4 = true"), secretFlags(t, "secret-aws-sigv4=KEY")[0]
	before, after := signing.For(spec.Linux), parse(t, sent).For(spec.Linux)
	if opens := spec.Compare(before, after).Opens; len(opens) != 1 || !opens[0].Removed || opens[0].Grant.String() != signs.String() {
		t.Errorf("it opens %+v", opens)
	}
	if _, err := signing.Deny(spec.Linux, signs); !errors.Is(err, spec.ErrWidens) {
		t.Errorf("a deny gave %v", err)
	}
	must.Get(signing.Deny(spec.Linux, append(secretFlags(t, "secret=KEY@a.test"), signs)...))(t)
	if narrowed, leftOut := after.Within(before); len(narrowed.Secrets) > 0 || len(leftOut) != 1 {
		t.Errorf("within a policy that only signs, it keeps %v", narrowed.Secrets)
	}
	if same, _ := before.Within(before); len(same.Secrets) != 1 {
		t.Error("a key that both sign with is left out")
	}
	neverSent := strings.ReplaceAll(sent, "KEY", spec.AWSSecretKeyName)
	must.Get(parse(t, neverSent+"aws_sigv4 = true").Deny(spec.Linux, secretFlags(t, "secret-aws-sigv4="+spec.AWSSecretKeyName)...))(t)
}
