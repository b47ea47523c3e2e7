//go:build linux && dist

package ship_test

import (
	"debug/macho"
	"regexp"
	"runtime"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
)

// What `make test-dist` builds.
const (
	distFolder  = "bin/_dist"
	distVersion = "0.0.1-test"
)

func TestDistArchives(t *testing.T) {
	l := lab.Start(t)
	dist := l.Reveal(inCheckout(distFolder))
	l.Command("sha256sum", "--check", "--strict", "SHA256SUMS").In(dist).Run().OK().Says(".deb: OK", "darwin-arm64.tar.gz: OK")
	unpack := func(platform string) string {
		name := "lnk-" + distVersion + "-" + platform
		l.Command("tar", "-xzf", dist+"/"+name+".tar.gz").In("~/").Run().OK()
		return l.Path("~/" + name)
	}
	for arch, cpu := range map[string]macho.Cpu{"arm64": macho.CpuArm64, "amd64": macho.CpuAmd64} {
		tree := unpack("darwin-" + arch)
		for _, name := range sibling.All {
			program, err := macho.Open(tree + "/bin/" + string(name))
			l.Must(err)
			if program.Cpu != cpu {
				t.Errorf("the %s for %s is for %s", name, arch, program.Cpu)
			}
			program.Close()
		}
	}
	tree := unpack("linux-" + runtime.GOARCH)
	l.Setenv("PATH", tree+"/bin:/usr/bin:/bin")
	l.Lnk("version").OK().Prints("lnk " + distVersion)
	notices := l.Run("cat", tree+"/share/doc/lnk/THIRD-PARTY").OK().Says("github.com/opencontainers/runc@", "bubbletea", "discordgo", "Apache License")
	if bare := regexp.MustCompile(`(?m)^== \S+@\S+\n+(==|\z)`).FindString(notices.Stdout); bare != "" {
		t.Errorf("a module has no licence: %s", bare)
	}
	hasAllItsParts(l, tree)
	doesItsJob(t, l, tree+"/bin/lnk")
}

func TestDistDeb(t *testing.T) {
	t.Parallel()
	l := lab.WithAdmin(t)
	l.Need("dpkg")
	deb := l.Reveal(inCheckout(distFolder)) + "/lnk_" + distVersion + "_" + runtime.GOARCH + ".deb"
	l.OwnFolders("/usr", "/var/lib", "/var/log", "/var/cache")
	forgetBuiltLnk(l)
	dpkg := func(args ...string) *lab.Result {
		return l.AsRoot("dpkg", append([]string{"--no-triggers", "--path-include=/*"}, args...)...).Run().OK()
	}
	const profile, abi = "/etc/apparmor.d/lnk", "/etc/apparmor.d/abi/4.0"
	// The real kernel must not be given the profile, and the lab lacks the groups that dpkg's overrides name.
	l.AsRoot("rm", "-f", abi, "/usr/bin/aa-enabled", "/var/lib/dpkg/statoverride").Run().OK()

	dpkg("--install", deb)
	l.Run("test", "-e", profile).Exits(1)
	l.Lnk("version").OK().Prints("lnk " + distVersion)
	l.Run("find", "/usr/bin/lnk", "/usr/share/lnk", "/usr/share/doc/lnk", "-not", "-user", "root", "-o", "-perm", "/022").OK().Prints("")
	hasAllItsParts(l, "/usr")
	doesItsJob(t, l, "/usr/bin/lnk")

	l.WriteSystem(abi, "")
	dpkg("--install", deb)
	l.Sh("lnk doctor profile apparmor | cmp - " + profile).OK()
	dpkg("--remove", "lnk")
	l.Sh("ls -d /usr/bin/lnk* /usr/share/lnk " + profile).Fails().Prints("")

	l.WriteSystem(profile, "the administrator's")
	dpkg("--install", deb).Says("is not this package's")
	dpkg("--purge", "lnk")
	l.Run("cat", profile).OK().Prints("the administrator's")
}
