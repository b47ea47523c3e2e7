package guard

import (
	"path/filepath"
	"testing"
	"time"
)

func TestRecoverWaitsForAPlaceholderUntilTheDeadline(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, ".vscode")
	lock, err := holdPlaceholder(path)
	if err != nil {
		t.Fatal(err)
	}
	dead := Guard{Version: recordVersion, Rules: []Rule{{Path: path, Hold: ReadOnly, Placeholder: true}}, record: filepath.Join(dir, RecordName)}
	staysAfter := func(patience time.Duration) bool {
		if err := dead.save(); err != nil {
			t.Fatal(err)
		}
		if err := Recover(dead.record, time.Now().Add(patience), func(text string) { t.Error(text) }); err != nil {
			t.Fatal(err)
		}
		return IsPlaceholder(path)
	}

	if !staysAfter(time.Millisecond) {
		t.Fatal("a live run's placeholder was removed")
	}
	time.AfterFunc(50*time.Millisecond, func() { _ = lock.Close() })
	if staysAfter(time.Minute) {
		t.Error("a placeholder that a dying run held was left")
	}
}
