package gitconfig

import (
	"slices"
	"testing"
)

func TestParseReadsWhatGitDoes(t *testing.T) {
	got, err := Parse([]byte("\uFEFF[Core]\r\n\tHooksPath = \"my hooks\" # why\r\n[remote \"Origin\"]\r\nurl=a\\\\b\r\nmirror\r\n"))
	want := []Setting{{"core", "", "hookspath", "my hooks"}, {"remote", "Origin", "url", `a\b`}, {"remote", "Origin", "mirror", "true"}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestStringKeepsAValueAValue(t *testing.T) {
	got, err := Parse([]byte(Setting{"user", "a\"]\n", "name", "A \"B\" \\ ;#\n[core]\nfsmonitor = x"}.String()))
	if want := []Setting{{"user", `a"] `, "name", `A "B" \ ;# [core] fsmonitor = x`}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyHarmlessSettingsAreInert(t *testing.T) {
	for setting, want := range map[Setting]bool{
		{"core", "", "bare", "false"}:                        true,
		{"remote", "origin", "url", "https://example.com/a"}: true,
		{"remote", "origin", "url", "ext::sh -c id"}:         false,
		{"core", "", "fsmonitor", "id"}:                      false,
		{"include", "", "path", "other"}:                     false,
	} {
		if setting.Inert() != want {
			t.Errorf("%q: want %v", setting, want)
		}
	}
}
