package host

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// systemPaths are exposed read-only. Of /etc, only these parts and the packages' own files are, so that its secrets stay outside even for root.
const systemPaths = `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /opt /nix /gnu /home/linuxbrew/.linuxbrew /run/current-system
	/etc/alternatives /etc/bash.bashrc /etc/ca-certificates /etc/crypto-policies /etc/debian_version /etc/fonts /etc/inputrc
	/etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/localtime /etc/mime.types /etc/os-release /etc/protocols /etc/services
	/etc/terminfo /etc/ssl/cert.pem /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/java /etc/pki/tls/cert.pem
	/etc/pki/tls/certs /etc/pki/tls/openssl.cnf /var/lib/ca-certificates /etc/maven/m2.conf /etc/maven/logging
	/etc/groff /etc/man.conf /etc/man_db.conf /etc/manpath.config`

// runtimePrefixes start the names of the folders in /etc where language runtimes keep their settings.
const runtimePrefixes = "java ld-musl- perl php python3. R"

// hardwarePaths are where programs read how many processors and how much memory they have.
const hardwarePaths = "/sys/devices/system /sys/fs/cgroup /sys/kernel/mm"

// addSystem adds what every sandbox gets: temporary folders, and on Linux the system's folders and generated files in /etc.
func (s *surveyor) addSystem() error {
	s.add(oci.Entry{Path: "/tmp", Access: oci.Private, Kind: oci.Folder})
	if known := KnownHosts(s.User, s.Spec); known != "" {
		s.Facts.Root.Files[oci.KnownHostsPath] = known
	}
	if s.OS != spec.Linux {
		return nil
	}
	var err error
	if s.Facts.Init, err = sibling.Box.Path(); err != nil {
		return err
	}
	for _, dir := range []string{"/run", "/var/tmp"} {
		s.add(oci.Entry{Path: dir, Access: oci.Private, Kind: oci.Folder})
	}
	paths := strings.Fields(hardwarePaths)
	if !s.WithImage {
		paths = append(append(paths, strings.Fields(systemPaths)...), runtimeSettings()...)
		s.Facts.Root.Links["/etc/mtab"] = "/proc/self/mounts"
		s.Facts.Root.Links["/var/run"] = "/run"
		s.Facts.Root.Packaged = true
	}
	for _, path := range paths {
		s.exposeIfPresent(path)
	}
	s.sealHome()
	s.addAccount()
	s.addNameResolution()
	return nil
}

// sealHome keeps a home inside a system folder, such as /opt/ci, from being exposed along with that folder.
func (s *surveyor) sealHome() {
	home := string(s.User)
	exposes := func(e oci.Entry) bool { return e.Access == oci.Read && e.Path != home && abspath.Within(home, e.Path) }
	if s.granted.At(home) == oci.None && slices.ContainsFunc(s.Facts.Entries, exposes) {
		s.add(oci.Entry{Path: home, Access: oci.Seal, Kind: oci.Folder})
	}
}

// exposeIfPresent makes a path readable without a grant, unless it is part of lnk's state or behind an untrusted symlink.
func (s *surveyor) exposeIfPresent(path string) {
	found, ok := s.existing(path)
	if !ok || s.isPrivateState(found.path) || s.granted.At(found.path) != oci.None && len(found.symlinks) == 0 {
		return
	}
	if link, untrusted := s.untrustedSymlink(found); untrusted {
		if s.granted.At(found.path) == oci.None {
			s.suggest("--read "+sanitize.Word(found.path), "%s is not visible inside, since a sandbox could have created the symlink %s; to allow it", path, link)
		}
		return
	}
	if s.granted.At(found.path) == oci.None {
		s.add(found.entry(oci.Read))
	}
	s.exposeSymlinks(found)
}

func runtimeSettings() (paths []string) {
	etc, err := os.Open("/etc")
	if err != nil {
		return nil
	}
	defer etc.Close()
	names, _ := etc.Readdirnames(0)
	prefixes := strings.Fields(runtimePrefixes)
	for _, name := range names {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			paths = append(paths, "/etc/"+name)
		}
	}
	slices.Sort(paths)
	return paths
}

// addAccount writes /etc/passwd and /etc/group, with the user's account and none of the machine's other accounts.
func (s *surveyor) addAccount() {
	uid, gid := s.Facts.UID, s.Facts.GID
	name, group := accountField(userName()), accountField(userName())
	if found, err := user.LookupGroupId(strconv.Itoa(int(gid))); err == nil {
		group = accountField(found.Name)
	}
	if s.Spec.Image.AsRoot {
		uid, gid, name, group = 0, 0, "root", "root"
	}
	// Other users' files appear to belong to nobody.
	passwd := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n", name, uid, gid, accountField(s.Facts.Env["HOME"]))
	groups := fmt.Sprintf("%s:x:%d:\nnogroup:x:65534:\n", group, gid)
	if uid != 0 {
		passwd += "root:x:0:0::/root:/bin/false\n"
	}
	if gid != 0 {
		groups += "root:x:0:\n"
	}
	s.Facts.Root.Files["/etc/passwd"], s.Facts.Root.Files["/etc/group"] = passwd, groups
}

func accountField(text string) string { return strings.NewReplacer(":", "_", "\n", "_").Replace(text) }

func userName() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return account.Username
	}
	return "user"
}

// addNameResolution points name lookups at the proxy's DNS server, or in host mode at the host's.
func (s *surveyor) addNameResolution() {
	files := s.Facts.Root.Files
	files["/etc/nsswitch.conf"] = "passwd: files\ngroup: files\nhosts: files dns\n"
	files["/etc/hosts"] = "127.0.0.1 localhost " + oci.Hostname + "\n::1 localhost ip6-localhost\n"
	files["/etc/resolv.conf"] = "nameserver 127.0.0.1\n"
	if s.Spec.Network.Mode == spec.NetworkHost {
		hosts, _ := os.ReadFile("/etc/hosts")
		resolver, _ := os.ReadFile("/etc/resolv.conf")
		files["/etc/hosts"] += string(hosts)
		files["/etc/resolv.conf"] = string(resolver)
	}
}

// harmlessVariables are passed to every sandbox, as are those that start with LC_.
const harmlessVariables = "PATH TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION NO_COLOR COLUMNS LINES LANG LANGUAGE TZ"

func (s *surveyor) addEnvironment() {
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
	if s.OS == spec.Linux {
		// fakeroot would first try the real chown, and take the EINVAL for an id that is not mapped as a failure.
		env["FAKEROOTDONTTRYCHOWN"] = "1"
	}
	if s.Facts.UID == 0 && s.OS == spec.Linux {
		// As uid 0, tar would try to restore each file's owner, and fail.
		env["TAR_OPTIONS"] = "--no-same-owner"
	}
}
