package sanitize

import (
	"os/exec"
	"testing"
)

func TestLineAndText(t *testing.T) {
	for _, c := range []struct{ in, line, text string }{
		{"café 日本", "café 日本", "café 日本"},
		{"a\x1b[2Jb", `a\x1b[2Jb`, `a\x1b[2Jb`},
		{"a\r\n\tb", `a\r\n\tb`, "a\\r\n\tb"},
		{"\u202eevil\xff\u009b", `\u202eevil\xff\u009b`, `\u202eevil\xff\u009b`},
	} {
		if got := Line(c.in); got != c.line {
			t.Errorf("Line(%q) = %q, want %q", c.in, got, c.line)
		}
		if got := Text(c.in); got != c.text {
			t.Errorf("Text(%q) = %q, want %q", c.in, got, c.text)
		}
	}
}

func TestShortenSplitsNoCharacter(t *testing.T) {
	for text, want := range map[string]string{"": "", "abcd": "abcd", "abcde": "abcd…", "abcé": "abc…", "a😀b": "a…", "😀b": "😀…", "\x80\x80\x80\x80\x80": "\x80…"} {
		if got := Shorten(text, 4); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}

func TestWordSurvivesAShell(t *testing.T) {
	for _, word := range []string{"plain", "", "*", "~", "a b", "it's", "a$(id)b", "x\ny"} {
		out, err := exec.Command("sh", "-c", "printf %s "+Word(word)).Output()
		if err != nil || string(out) != word {
			t.Errorf("the shell read %s as %q (%v)", Word(word), out, err)
		}
	}
}
