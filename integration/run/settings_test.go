//go:build linux

package run_test

import (
	"archive/zip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// showsNoSecret wants "lab-secret" neither in config.json nor in the sandbox's HOME or environment.
func showsNoSecret(l *lab.Lab) {
	l.Sandbox("cat /.lnk/config.json; env; grep -r lab-secre. ~/.[a-z]* /.lnk/settings").Says("dev.lnk.version").Omits("lab-secret")
}

// needsToken serves only those who send the token.
func needsToken(token string, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

func TestNPMUsesTheUsersRegistryAndRunsNoScripts(t *testing.T) {
	l := lab.Start(t)
	l.Need("node", "npm")
	registry := lab.NPMRegistry(map[string]string{"tiny": `console.log("installed")`})
	l.Internet.Handle("npm.corp.example", registry)
	l.Write("package.json", `{"dependencies": {"tiny": "1.0.0"}, "scripts": {"postinstall": "touch ran"}}`)
	const quiet = "fetch-retries=0\r\naudit=false\r\nupdate-notifier=false\r\n"
	l.Write("~/.npmrc", "\ufeffregistry=https://npm.corp.example/\r\nignore-scripts=true\r\n//npm.corp.example/:_authToken=lab-secret\r\ncache=~/cache\r\n"+quiet)
	const install = `rm -rf node_modules package-lock.json ~/.npm; npm install >&2 && node -e 'require("tiny")' && ls ran`
	l.Sandbox(install).Fails().Says("--internet-host npm.corp.example").Omits("registry.npmjs.org")
	l.Sandbox(install, "--internet-host", "npm.corp.example").Fails().Prints("installed")
	showsNoSecret(l)

	// The project's settings win, and the user's reference to a token takes the secret.
	l.Write(".npmrc", "ignore-scripts=false\n")
	l.Internet.Handle("npm.corp.example", needsToken("lab-secret-token-1234", registry))
	l.Write("~/.npmrc", "registry=https://npm.corp.example/\nignore-scripts=true\n//npm.corp.example/:_authToken=${NPM_TOKEN}\n"+quiet)
	l.Setenv("NPM_TOKEN", "lab-secret-token-1234")
	l.Command("lnk", "secret", "set", "NPM_TOKEN").Input("lab-secret-token-1234").Run().OK()
	l.Sandbox(install, "--secret", "NPM_TOKEN@npm.corp.example", "--internet-host", "npm.corp.example").OK().Prints("installed\nran")
	showsNoSecret(l)
}

// pythonIndex serves one wheel, of the package tiny.
func pythonIndex(w http.ResponseWriter, r *http.Request) {
	const wheel = "tiny-1.0-py3-none-any.whl"
	if !strings.HasSuffix(r.URL.Path, wheel) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, `<!DOCTYPE html><a href="/%s">%[1]s</a>`, wheel)
		return
	}
	archive := zip.NewWriter(w)
	defer archive.Close()
	for name, text := range map[string]string{
		"tiny.py": "installed", "tiny-1.0.dist-info/RECORD": "", "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
		"tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	} {
		if file, err := archive.Create(name); err == nil {
			fmt.Fprint(file, text)
		}
	}
}

func TestPipUsesTheUsersIndex(t *testing.T) {
	l := lab.Start(t)
	if l.Sh("python3 -m pip --version").Status != 0 {
		lab.Lacks(t, "pip")
	}
	l.Internet.Handle("pypi.corp.example", http.HandlerFunc(pythonIndex))
	l.WriteSystem("/etc/pip.conf", "[global]\nretries = 0\ndisable_pip_version_check = true\nindex-url = https://system.example/simple\n")
	l.Write("~/.config/pip/pip.conf", "[global]\nindex-url = https://me:lab-secret@pypi.corp.example/simple\n")
	const install = "python3 -m pip install -q --no-compile --target /tmp/site tiny && cat /tmp/site/tiny.py"
	l.Sandbox(install).Fails().Says("--internet-host pypi.corp.example").Omits("pypi.org")
	l.Sandbox(install, "--mode", "read-only", "--internet-host", "pypi.corp.example").OK().Prints("installed")
	l.SandboxCommand(install).With("PIP_INDEX_URL=https://me:lab-secret@variable.example/").Run().Fails().Says("--internet-host variable.example")
	l.Setenv("PIP_CONFIG_FILE", l.Write("~/named.conf", "[install]\nindex-url = https://lab-secret@named.example/\n"))
	l.Sandbox(install).Fails().Says("--internet-host named.example")
	showsNoSecret(l)
}

func TestOtherToolsAskTheUsersRegistry(t *testing.T) {
	t.Parallel()
	const manifest = `{"name": "app", "dependencies": {"tiny": "1.0.0"}}`
	for name, c := range map[string]struct {
		program, folder, script string
		files                   map[string]string
	}{
		"pnpm": {"pnpm", "/opt/lnk-settings/js/node_modules/.bin", "pnpm install", map[string]string{
			"package.json":      manifest,
			"~/.config/pnpm/rc": "registry=https://corp.example/\nfetch-retries=0\n//corp.example/:_password=lab-secret\nstore-dir=/srv/store\n",
			"~/.npmrc":          "update-notifier=false\n",
		}},
		"Yarn 1": {"yarn", "/opt/lnk-settings/js/node_modules/.bin", "yarn config get registry | xargs curl", map[string]string{
			"~/.yarnrc": "# yarn lockfile v1\nregistry \"https://corp.example/\"\n\"//corp.example/:_authToken\" lab-secret\n",
		}},
		"Yarn Berry": {"yarn", "/opt/lnk-settings/berry/node_modules/.bin", "touch yarn.lock; yarn install", map[string]string{
			"package.json":  manifest,
			"~/.yarnrc.yml": "enableTelemetry: false\nhttpRetry: 0\nnpmRegistryServer: https://corp.example\nnpmScopes:\n  acme:\n    npmAuthToken: lab-secret\n",
		}},
		"uv": {"uv", "/opt/lnk-settings/uv/bin", "UV_HTTP_RETRIES=0 uv pip install --target /tmp/site tiny", map[string]string{
			"~/.config/uv/uv.toml": "[[index]]\nurl = 'https://me:lab-secret@corp.example/simple'\ndefault = true\n",
		}},
		"Go": {"go", "/usr/local/go/bin", "go mod download example.com/tiny@v1.0.0", map[string]string{
			"~/.config/go/env": "GOPROXY=https://me:lab-secret@corp.example\nGOMODCACHE=/srv/modules\n",
		}},
		"cargo": {"cargo", "/opt/lnk-settings/rust/bin", "cargo fetch", map[string]string{
			"Cargo.toml": "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\ntiny = '1'\n", "src/lib.rs": "",
			"~/.cargo/config.toml": "net.retry = 0\nenv.DEPLOY = 'lab-secret'\nregistry.token = 'lab-secret'\n" +
				"source.crates-io.replace-with = 'corp'\nsource.corp.registry = 'sparse+https://corp.example/'\n",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.Start(t)
			l.Setenv("PATH", l.Getenv("PATH")+":"+c.folder)
			l.Setenv("NPM_CONFIG_GLOBALCONFIG", "/dev/null")
			l.Need(c.program)
			for path, text := range c.files {
				l.Write(path, text)
			}
			l.Sandbox(c.script).Fails().Says("--internet-host corp.example")
			showsNoSecret(l)
		})
	}
}

func TestSettingsChangeInsideAndOutside(t *testing.T) {
	l := lab.Start(t)
	l.Setenv("PATH", l.Getenv("PATH")+":/usr/local/go/bin")
	l.Need("go")
	l.Write("~/.config/go/env", "GOPROXY=https://first.example\nGOPRIVATE=first.example\nGOINSECURE=first.example\n")
	l.Sandbox("go env -w GOPRIVATE=inside.example").OK()
	l.Write("~/.config/go/env", "GOPROXY=https://second.example\nGOPRIVATE=second.example\n")
	l.Sandbox("go env GOPROXY GOPRIVATE GOINSECURE").OK().Prints("https://second.example\ninside.example")
	l.Sh("go env GOPRIVATE && rm ~/.config/go/env").OK().Prints("second.example")
	l.Sandbox("cat ~/.config/go/env").OK().Prints("GOPRIVATE=inside.example")
}

func TestOneRunTakesNoSettingsFromAnother(t *testing.T) {
	l := lab.Start(t)
	l.Write("~/.npmrc", "ignore-scripts=true\n")
	first := pause(l, "cat ~/.npmrc")
	l.Sandbox("true", "--toolchains=false").OK()
	first.Wait().OK().Says("ignore-scripts=true")
	l.Sandbox("cat ~/.npmrc", "--toolchains=false").Fails()
}

func TestSandboxesShareAHomeOnlyIfTheyNeedTheSameSettings(t *testing.T) {
	const (
		script    = "cat ~/.npmrc; ls ~/kept"
		temporary = "this sandbox has a temporary HOME"
	)
	for name, other := range map[string]struct {
		flags []string
		sees  []string
	}{
		"a hide":        {flags: []string{"--hide", "~/.npmrc"}},
		"no toolchains": {flags: []string{"--toolchains=false"}},
		"a grant":       {flags: []string{"--read", "~/.npmrc"}, sees: []string{"mirror.example", "the-token"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.Start(t)
			l.Write("~/.npmrc", "registry=https://mirror.example/\n//mirror.example/:_authToken=the-token\n")
			checkUsual := func(r *lab.Result) *lab.Result { return r.Says("mirror.example").Omits("the-token") }
			checkOther := func(r *lab.Result) *lab.Result {
				if other.sees == nil {
					r.Omits("mirror.example")
				}
				return r.Says(other.sees...)
			}
			l.Sandbox("touch ~/kept").OK()

			first := pause(l, script)
			checkUsual(l.Sandbox(script)).OK().Omits(temporary)
			checkOther(l.Sandbox(script, other.flags...)).Fails().Says(temporary)
			checkUsual(first.Wait()).OK()

			first = pause(l, script, other.flags...)
			checkOther(l.Sandbox(script, other.flags...)).OK().Omits(temporary)
			checkUsual(l.Sandbox(script)).Fails().Says(temporary)
			l.Lnk("sandbox", "render", "--bundle", l.Path("~/bundle"), "--", "true").OK()
			l.Lnk("sandbox", "run", "--bundle", l.Path("~/bundle")).Exits(125).Says("needs other copies", "end that sandbox")
			checkOther(first.Wait()).OK()

			l.Lnk("sandbox", "run", "--bundle", l.Path("~/bundle")).OK()
			checkUsual(l.Sandbox(script)).OK().Omits(temporary)
		})
	}
}

func TestARunFromAnotherShellLeavesARunningSandboxItsSettings(t *testing.T) {
	l := lab.Start(t)
	named := l.Write("~/work.npmrc", "registry=https://mirror.example/\n")
	first := l.SandboxCommand("echo ready; read -r line; cat ~/.npmrc").With("NPM_CONFIG_USERCONFIG=" + named).Start().Expect("ready\n")
	l.Sandbox("cat ~/.npmrc || true").OK().Omits("mirror.example")
	first.Wait().OK().Says("mirror.example")
}

func TestADeletedSettingsFileStopsApplyingWhileAnotherSandboxRuns(t *testing.T) {
	l := lab.Start(t)
	l.Write("~/.npmrc", "registry=https://mirror.example/\n")
	first := pause(l, "true")
	l.Sandbox("cat ~/.npmrc").OK().Says("mirror.example")
	l.Sh("rm ~/.npmrc").OK()
	l.Sandbox("cat ~/.npmrc || true").OK().Omits("mirror.example", "temporary HOME")
	first.Wait().OK()
}

func TestWhatASandboxLeavesInItsHomeMisleadsNoLaterRun(t *testing.T) {
	l := lab.Start(t)
	l.Sandbox("mkdir -p ~/.lnk-settings-v1 && echo mine | tee ~/own > ~/.lnk-settings-v1/own").OK()
	l.Sandbox("cat ~/own && rm -r ~/.lnk-settings-v1 && mkfifo ~/.lnk-settings-v1").OK().Prints("mine")
	l.Sandbox("true").OK()
}

func TestSettingsThatCantComeAlongAreNamed(t *testing.T) {
	l := lab.Start(t)
	l.Write("~/.npmrc", "save-exact=true\nfontawesome=lab-secret\n")
	l.Sandbox("cat ~/.npmrc").OK().Says("save-exact=true", "lacks these settings of yours, which might contain a credential: fontawesome").Omits("lab-secret")
	l.Sandbox("true").OK().Omits("lnk:")
	l.Sandbox("true", "--mode", "read-only").OK().Says("~/.npmrc lacks", "fontawesome")
	l.Sandbox("cat ~/.npmrc", "--hide", "~/.npmrc").Omits("save-exact")

	broken := l.Write("~/.cargo/config.toml", "[registry]\ntoken = lab-secret\n")
	l.Sandbox("true").OK().Says(broken, "line 2").Omits("lab-secret")

	// As in a repository of dot files.
	l.Symlink(l.Path("pip.conf"), "~/.pip/pip.conf")
	l.Sandbox("ln -s " + l.Write("~/.vault.ini", "[default]\nid = lab-secret\n") + " pip.conf").OK()
	l.Sandbox("cat ~/.pip/pip.conf").Says("could have created").Omits("lab-secret")
}

func TestMavenUsesTheUsersMirrorAndSeesNoPassword(t *testing.T) {
	l := lab.Start(t)
	l.Need("mvn")
	l.Sh(`cp -rL "$(dirname "$(readlink -f "$(command -v mvn)")")/.." ~/maven`).OK()
	l.Setenv("PATH", l.Path("~/maven/bin")+":"+l.Getenv("PATH"))
	l.Setenv("MAVEN_OPTS", "-XX:TieredStopAtLevel=1")
	global := l.Write("~/maven/conf/settings.xml", `<settings><servers><server><id>corp</id><password>lab-secret</password></server></servers>
		<mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>https://global.example/</url></mirror></mirrors></settings>`)
	l.Write("~/.m2/settings.xml", `<?xml version="1.0" encoding="ISO-8859-1"?><settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
		<profiles><profile><id>p</id><properties><sonar.login>lab-secret</sonar.login></properties></profile></profiles>
		<mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>https://corp.example/</url></mirror></mirrors></settings>`)
	l.Sandbox("cat " + global + "; mvn -B -q example:tiny:1.0:run").Fails().Says("--internet-host corp.example").Omits("lab-secret")
	showsNoSecret(l)
	l.Sandbox("cat "+global, "--read", global).OK().Says("lab-secret")
}
