package client

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/spec"
)

const chatHelp = "/attach       PATH: send one of your files with the next message\n/exit         leave, as Ctrl-D does. Ctrl-C cancels a turn\n"

type typedLine struct {
	text string
	at   time.Time
	err  error // io.EOF after the last
}

// listen starts to read In, unless it has.
func (t *Talk) listen() {
	if t.typed != nil {
		return
	}
	typed := make(chan typedLine, 1024) // a pasted line is read at once, so that its time is true
	t.typed = typed
	go func() {
		lines := bufio.NewScanner(t.In)
		lines.Buffer(nil, link.MaxText)
		for lines.Scan() {
			typed <- typedLine{text: link.Text(lines.Bytes()), at: time.Now()}
		}
		last := typedLine{err: io.EOF}
		if err := lines.Err(); err != nil {
			last.err = fault.New(fault.Usage, "can't read a line: %w", err).Fix("a message may have %d bytes", link.MaxText)
		}
		for {
			typed <- last
			time.Sleep(questionPoll) // a turn that is running takes it too
		}
	}()
}

// Run is the chat: each line is a message, until the input ends. Without a
// terminal, the first failure ends it too.
func (t *Talk) Run() error {
	if err := t.open(); err != nil {
		return err
	}
	if t.listen(); t.Terminal {
		t.notice("this is the conversation " + t.Chat + "; /help lists the commands")
	}
	for {
		text, err := t.next()
		switch path, attaches := strings.CutPrefix(text, "/attach "); {
		case errors.Is(err, io.EOF) || text == "/exit":
			return nil
		case err != nil:
			return err
		case attaches:
			err = t.Attach(string(spec.Path(strings.Trim(path, ` '"`)).Anchor(".", string(t.User))))
		case text != "":
			if err = t.Say(text); text == "/help" {
				fmt.Fprint(t.Out, chatHelp)
			}
		}
		if err != nil && !t.Terminal {
			return err
		} else if err != nil {
			t.notice(err.Error())
		}
	}
}

// next waits for the next message, and shows meanwhile what a background run brings.
func (t *Talk) next() (string, error) {
	prompted := false
	for polls := time.Tick(questionPoll); len(t.queued) == 0; {
		if t.Terminal && !prompted && !t.midLine && t.asking == nil {
			fmt.Fprint(t.Err, "> ")
			prompted = true
		}
		select {
		case line := <-t.typed:
			if prompted = false; line.err != nil || !t.answers(line) {
				return strings.TrimSpace(line.text), line.err
			}
		case m, open := <-t.updates():
			if prompted {
				fmt.Fprint(t.Err, "\r\x1b[K")
			}
			if prompted = false; open {
				t.show(m)
			} else {
				t.Close() // the next message connects again
			}
		case <-t.Interrupts:
			if !t.Terminal {
				return "", ErrInterrupted
			}
			if prompted, t.midLine = false, true; t.line != nil {
				t.cancel()
			}
			t.notice("Ctrl-D leaves")
		case <-polls:
			t.pollQuestions()
			prompted = prompted && t.asking == nil
		}
	}
	text := t.queued[0]
	t.queued = t.queued[1:]
	return text, nil
}

// typedDuringTurn is nil for a file, whose lines wait for their turns.
func (t *Talk) typedDuringTurn() <-chan typedLine {
	if !t.Terminal {
		return nil
	}
	return t.typed
}

// interject takes a line that was typed during a turn as an answer, or else steers the turn with it.
func (t *Talk) interject(line typedLine, inTurn bool) {
	text := strings.TrimSpace(line.text)
	switch {
	case t.answers(line), text == "", t.Meta.On != link.OnChat:
	case !inTurn || strings.HasPrefix(text, "/") || len(t.attached) > 0:
		t.queued = append(t.queued, text)
	default:
		if t.steers == nil {
			t.steers = map[string]string{}
		}
		id := rand.Text()
		t.steers[id] = text
		t.send(id, "_session/steering", object{"sessionId": t.session, "prompt": t.blocks(text)})
	}
}

// steered makes a message of its own of a line that came too early or too late for its turn.
func (t *Talk) steered(m message) {
	var got reply
	if text, ok := t.steers[m.id()]; ok && (json.Unmarshal(m.Result, &got) != nil || got.Outcome != "injected") {
		t.queued = append(t.queued, text)
	}
	delete(t.steers, m.id())
}
