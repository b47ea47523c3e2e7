package diagnose

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"
)

func TestRemedy(t *testing.T) {
	const (
		status, mounts = "proc/self/status", "proc/self/mountinfo"
		restricted     = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
		appArmor       = "sys/module/apparmor/parameters/enabled"
		masked         = "88 83 0:49 / /proc rw - proc proc rw\n99 88 0:9 /null /proc/keys ro - devtmpfs devtmpfs rw\n"
	)
	type files map[string]string
	for name, test := range map[string]struct {
		machine     machine
		files       files
		says, omits string
	}{
		"docker":            {machine{uid: 1}, files{".dockerenv": ""}, "seccomp=lnk-seccomp.json --security-opt systempaths=unconfined\n", "root"},
		"podman":            {machine{uid: 1}, files{"run/.containerenv": ""}, "'unmask=/proc/*'\n", "systempaths"},
		"docker on Debian":  {machine{uid: 1}, files{".dockerenv": "", appArmor: "Y\n"}, "apparmor=unconfined", "apparmor=lnk"},
		"docker on Ubuntu":  {machine{uid: 1}, files{".dockerenv": "", appArmor: "Y\n", restricted: "1\n"}, "apparmor=lnk", "apparmor=unconfined"},
		"podman on Fedora":  {machine{uid: 1}, files{"run/.containerenv": "", "proc/self/attr/current": "system_u:system_r:container_t:s0:c1\x00"}, "label=disable", "apparmor"},
		"root":              {machine{}, files{".dockerenv": "", status: "CapEff:\t00000000a80425fb\n"}, "prefer --user", "SETFCAP"},
		"root, no caps":     {machine{}, files{".dockerenv": "", status: "CapEff:\t0000000000000000\n"}, "--cap-add SETFCAP", "masked /proc"},
		"a mask, no marker": {machine{uid: 1}, files{mounts: masked}, "(a masked /proc)", "this container"},
		"a filter alone":    {machine{uid: 1}, files{status: "Seccomp:\t2\nSeccomp_filters:\t1\n"}, "(a seccomp filter)", "this container"},
		"binfmt is no mask": {machine{uid: 1}, files{mounts: "9 8 0:3 / /proc/sys/fs/binfmt_misc rw - autofs x rw\n"}, "CONFIG_USER_NS", "--security-opt"},
		"a pod":             {machine{uid: 1, inPod: true}, files{".dockerenv": ""}, "procMount: Unmasked", "--security-opt"},
		"lnk's sandbox":     {machine{uid: 1}, files{".lnk/lnk-box": "", mounts: masked}, "run lnk outside", "--security-opt"},
		"Ubuntu":            {machine{uid: 1, lnk: "/my bin/lnk"}, files{restricted: "1\n"}, "'/my bin/lnk' doctor profile apparmor |", "--security-opt"},
		"old Debian":        {machine{uid: 1}, files{"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "unprivileged_userns_clone=1", "AppArmor"},
	} {
		tree := fstest.MapFS{}
		for path, text := range test.files {
			tree[path] = &fstest.MapFile{Data: []byte(text)}
		}
		test.machine.files = tree
		if got := test.machine.remedy(); !strings.Contains(got, test.says) || strings.Contains(got, test.omits) {
			t.Errorf("%s: want %q and no %q in:\n%s", name, test.says, test.omits, got)
		}
	}
}

func TestRunnerAddsOneRemedy(t *testing.T) {
	bare := errors.New("can't get final child's PID from pipe: EOF; runc init error(s): failed to unshare: Operation not permitted; failed to sync")
	once := Runner(bare)
	if !strings.HasSuffix(once.Error(), thisMachine().remedy()) {
		t.Errorf("no remedy in %q", once)
	}
	if twice := Runner(once); twice.Error() != once.Error() {
		t.Errorf("a second remedy in %q", twice)
	}
}

func TestShortRemedy(t *testing.T) {
	const restricted, seeDoctor = "proc/sys/kernel/apparmor_restrict_unprivileged_userns", "see `lnk doctor`"
	one := &fstest.MapFile{Data: []byte("1\n")}
	for name, test := range map[string]struct {
		machine machine
		starts  string
	}{
		"docker":      {machine{uid: 1, files: fstest.MapFS{".dockerenv": {}}}, "start this container with --security-opt seccomp=lnk-seccomp.json --security-opt systempaths=unconfined"},
		"three flags": {machine{uid: 1, files: fstest.MapFS{".dockerenv": {}, restricted: one}}, seeDoctor},
		"a pod":       {machine{uid: 1, inPod: true, files: fstest.MapFS{".dockerenv": {}}}, seeDoctor},
		"Ubuntu":      {machine{uid: 1, lnk: "/usr/local/bin/lnk", files: fstest.MapFS{restricted: one}}, "run `/usr/local/bin/lnk doctor profile apparmor |"},
		"a long path": {machine{uid: 1, lnk: strings.Repeat("/folder", 9) + "/lnk", files: fstest.MapFS{restricted: one}}, seeDoctor},
	} {
		if got := test.machine.shortRemedy(); !strings.HasPrefix(got, test.starts) || strings.Contains(got, "\n") {
			t.Errorf("%s: got %q, want one line that starts with %q", name, got, test.starts)
		}
	}
}
