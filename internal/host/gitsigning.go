package host

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // GnuPG's name for a folder
	"encoding/base32"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host/gitconfig"
	"github.com/lnk-sandbox/lnk/oci"
)

const (
	// signingSwitches are the settings that turn signing on and choose its format.
	signingSwitches = "commit.gpgsign tag.gpgsign tag.forcesignannotated push.gpgsign gpg.format"
	// gnupgHome is GNUPGHOME inside. It contains no private key, and points gpg at the user's agent.
	gnupgHome  = "/.lnk/gnupg"
	maxKeySize = 64 << 10
	// noSSHKey is a dummy key that lets git get as far as the signing program, whose name is the remedy.
	noSSHKey = "key::none"
)

// signingSettings makes git sign through a granted agent, or else fail and print the flag to add. It applies even without
// toolchains, because a commit must never be left unsigned silently.
func (s *surveyor) signingSettings(repository gitSettings) []conditionalSetting {
	isSwitch := func(g conditionalSetting) bool { return slices.ContainsFunc(strings.Fields(signingSwitches), g.is) }
	settings := slices.DeleteFunc(slices.Clone(s.userGit.all), func(g conditionalSetting) bool { return !isSwitch(g) })
	var always conditionalSetting
	variables := gitSettingsFromEnv()
	own := gitSettings{effective: slices.Concat(repository.effective, variables)}
	all := gitSettings{effective: slices.Concat(s.userGit.effective, own.effective), all: slices.Concat(s.userGit.all, always.with(own.effective...))}
	gpgRefusal := s.useGPGAgent()
	if !slices.ContainsFunc(all.all, func(g conditionalSetting) bool {
		return g.is("user.signingkey") || isSwitch(g) && gitconfig.IsOn(g.Value)
	}) {
		return settings
	}
	settings = append(settings, always.with(failingSigner("x509", "lnk has no flag for that format, so sign outside"))...)
	if gpgRefusal != "" {
		settings = append(settings, always.with(failingSigner("openpgp", gpgRefusal))...)
	}
	for _, setting := range all.all {
		if setting.is("gpg.format") && setting.Value == "ssh" {
			settings = append(settings, setting.with(s.signingKey("", true)...)...)
		} else if setting.Name() == "gpg.defaultkeycommand" && setting.origin != "" && s.Facts.Env["SSH_AUTH_SOCK"] != "" {
			settings = append(settings, setting.with(s.forwardCommand(setting.Setting, setting.origin)...)...)
		}
	}
	// The format may come from another file than the key, under another condition, so the key's own form counts too.
	mayUseSSH := slices.ContainsFunc(all.all, func(g conditionalSetting) bool { return g.is("gpg.format") && g.Value == "ssh" })
	isSSH := func(key string) bool {
		return mayUseSSH && (strings.Contains(key, "/") || strings.Contains(key, " AAAA") || strings.HasSuffix(key, ".pub")) ||
			key == all.last("user.signingkey") && all.last("gpg.format") == "ssh"
	}
	for _, key := range s.userGit.candidates("user.signingkey") {
		settings = append(settings, key.with(s.signingKey(key.Value, isSSH(key.Value))...)...)
	}
	if key := own.last("user.signingkey"); key != "" {
		isVariable := gitSettings{effective: variables}.last("user.signingkey") != ""
		for _, setting := range s.signingKey(key, isSSH(key)) {
			if setting.Section == "gpg" {
				settings = append(settings, always.with(setting)...)
			} else if isVariable || setting.Value != key && setting.Value != noSSHKey {
				s.overrideGit(setting) // the repository's config names a file that the sandbox can't see
			}
		}
	}
	return settings
}

// failingSigner makes signing fail. git hides what a signing program prints, but does print the name of one that it can't start.
func failingSigner(format, refusal string) gitconfig.Setting {
	return gitconfig.Setting{Section: "gpg", Subsection: format, Key: "program", Value: "a signing program, since the sandbox has no key of yours; " + refusal + " "}
}

// signingKey returns the settings that replace a value of user.signingKey inside.
func (s *surveyor) signingKey(value string, isSSH bool) []gitconfig.Setting {
	key := gitconfig.Setting{Section: "user", Key: "signingkey", Value: value}
	if !isSSH {
		if strings.ContainsAny(value, "/\n") {
			return nil
		}
		return []gitconfig.Setting{key}
	}
	var refusal string
	if key.Value, refusal = s.sshSigningKey(value); refusal != "" {
		key.Value = noSSHKey
		return []gitconfig.Setting{failingSigner("ssh", refusal), key}
	}
	if key.Value == "" {
		return nil
	}
	return []gitconfig.Setting{{Section: "gpg", Subsection: "ssh", Key: "program", Value: "ssh-keygen"}, key}
}

// sshSigningKey returns the public key for a value of user.signingKey, or the remedy if git can't sign with it.
func (s *surveyor) sshSigningKey(value string) (key, refusal string) {
	if s.Facts.Env["SSH_AUTH_SOCK"] == "" {
		path := s.expandHome(value)
		if s.grantedAt(path) != oci.None && !strings.HasSuffix(path, ".pub") {
			return path, ""
		}
		return "", "to sign, add --socket ssh-agent"
	}
	if value == "" {
		return "", ""
	}
	path := s.absolute(s.Project, value)
	public, _ := store.ReadFile(strings.TrimSuffix(path, ".pub")+".pub", maxKeySize)
	if len(public) == 0 {
		public, _ = store.ReadFile(path, maxKeySize)
	}
	for _, text := range []string{strings.TrimPrefix(value, "key::"), string(public)} {
		// A public key's data starts with the length of its type's name.
		if fields := strings.Fields(text); len(fields) > 1 && strings.Contains(fields[0], "-") && strings.HasPrefix(fields[1], "AAAA") {
			return "key::" + fields[0] + " " + fields[1], ""
		}
	}
	return "", "user.signingKey has no public key beside it, so make one with ssh-keygen -y"
}

// useGPGAgent sets gpg up to use a granted gpg-agent with the user's public keys. If none is granted, it returns the remedy.
func (s *surveyor) useGPGAgent() (refusal string) {
	home := cmp.Or(os.Getenv("GNUPGHOME"), s.expandHome("~/.gnupg"))
	granted := func(names ...string) string {
		at := slices.IndexFunc(s.Facts.Entries, func(e oci.Entry) bool {
			return e.Access == oci.Socket && slices.Contains(names, filepath.Base(e.Path))
		})
		if at < 0 {
			return ""
		}
		return s.Facts.Entries[at].Path
	}
	agent, keybox := granted("S.gpg-agent.extra", "S.gpg-agent"), granted("S.keyboxd")
	usesKeyboxd := exists(home, "public-keys.d")
	if agent == "" || usesKeyboxd && keybox == "" {
		// The extra socket signs and decrypts, but exports no key.
		flags, daemons := "--socket "+sanitize.Word(s.gnupgSocket(home, "S.gpg-agent.extra")), "gpg-agent"
		if usesKeyboxd {
			flags, daemons = flags+" --socket "+sanitize.Word(s.gnupgSocket(home, "S.keyboxd")), "all"
		}
		return "to sign, run `gpgconf --launch " + daemons + "` and add " + flags
	}
	files, options := s.Facts.Root.Files, "lock-never\nno-autostart\nno-random-seed-file\nno-auto-check-trustdb\n"
	files[gnupgHome+"/S.gpg-agent"] = "%Assuan%\nsocket=" + agent + "\n"
	if usesKeyboxd {
		files[gnupgHome+"/S.keyboxd"], files[gnupgHome+"/common.conf"] = "%Assuan%\nsocket="+keybox+"\n", "use-keyboxd\n"
	} else if keyring := cmp.Or(s.exposeGPGFile(home, "pubring.kbx"), s.exposeGPGFile(home, "pubring.gpg")); keyring != "" {
		options += "no-default-keyring\nkeyring " + keyring + "\n"
	}
	if trust := s.exposeGPGFile(home, "trustdb.gpg"); trust != "" {
		options += "trustdb-name " + trust + "\n"
	}
	own, _ := store.ReadFile(filepath.Join(home, "gpg.conf"), maxKeySize)
	for line := range strings.Lines(string(own)) {
		if fields := strings.Fields(line); len(fields) > 1 && slices.Contains([]string{"default-key", "digest-algo", "trust-model"}, fields[0]) {
			options += strings.Join(fields, " ") + "\n"
		}
	}
	files[gnupgHome+"/gpg.conf"], s.Facts.Env["GNUPGHOME"] = options, gnupgHome
	return ""
}

func (s *surveyor) exposeGPGFile(home, name string) string {
	found, ok := s.existing(filepath.Join(home, name))
	if !ok {
		return ""
	}
	s.exposeIfPresent(filepath.Join(home, name))
	return found.path
}

// gnupgSocket returns what `gpgconf --list-dirs` would.
func (s *surveyor) gnupgSocket(home, name string) string {
	runtime := fmt.Sprintf("/run/user/%d", s.Facts.UID)
	if !exists(runtime, "") {
		return filepath.Join(home, name)
	}
	if home = filepath.Clean(home); home != s.expandHome("~/.gnupg") {
		sum := sha1.Sum([]byte(home)) //nolint:gosec // see the import
		name = "d." + base32.NewEncoding("ybndrfg8ejkmcpqxot1uwisza345h769").EncodeToString(sum[:15]) + "/" + name
	}
	return filepath.Join(runtime, "gnupg", name)
}
