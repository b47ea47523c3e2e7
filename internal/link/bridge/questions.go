package bridge

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/supervisor/approval"
	"github.com/lnk-sandbox/lnk/internal/supervisor/events"
)

const (
	// questionMark starts a question, and is in no other message.
	questionMark = "🔐"
	// maxQuestion is the size in bytes of the longest question that can be approved from a chat.
	maxQuestion = 6000
)

// lockPattern matches the padlocks, as characters and by the names that Slack and Discord turn into them. It leaves a::lock::b alone.
var lockPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)[🔏🔐🔒🔓]|:(?:closed_lock_with_key|lock_with_ink_pen|locked_with_key|locked_with_pen):|(^|[^:]):(?:un)?lock(?:ed)?:`)
})

// withoutLocks replaces questionMark and what looks like it. The result is no longer than text.
func withoutLocks(text string) string {
	for lockPattern().MatchString(text) { // a match may hide the start of the next
		text = lockPattern().ReplaceAllString(text, "${1}•")
	}
	return text
}

// questionCode is the same for a bridge that has restarted, so the message that the owner has stays good. It starts with a
// Q and a digit, which no word does. No sandbox can work it out, since none sees a question's id.
func questionCode(q events.Waiting) string {
	sum := sha256.Sum256([]byte(q.Run.ID + " " + q.ID))
	code := []byte{'Q', '2' + sum[0]%8}
	for _, b := range sum[1:5] {
		code = append(code, connections.CodeAlphabet[int(b)%len(connections.CodeAlphabet)])
	}
	return string(code)
}

var answerPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?i)^[\\s`]*(?:(yes|no|run|always)[\\s,`]+)?(Q[2-9][2-9A-Z]{4})[\\s.`]*$")
})

// parseAnswer reads a message such as "Q7K2MX" or "no Q7K2MX".
func parseAnswer(text string) (code string, answer approval.Answer, ok bool) {
	match := answerPattern().FindStringSubmatch(text)
	if match == nil {
		return "", "", false
	}
	if answer = approval.Answer(strings.ToLower(match[1])); answer == "" {
		answer = approval.Yes
	}
	return strings.ToUpper(match[2]), answer, true
}

// questions are those that wait for the owner.
type questions struct {
	mu      sync.Mutex
	waiting []events.Waiting
}

func (q *questions) all() []events.Waiting {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.waiting)
}

// namedIn returns those whose code is in text.
func (q *questions) namedIn(text string) []events.Waiting {
	text = strings.ToUpper(text)
	return slices.DeleteFunc(q.all(), func(w events.Waiting) bool { return !strings.Contains(text, questionCode(w)) })
}

// askOwner sends each new question to the owner's direct chat, for as long as it waits.
func (s *session) askOwner(ctx context.Context, latest <-chan []events.Waiting) {
	var senders sync.WaitGroup
	defer senders.Wait()
	var oneAtATime sync.Mutex // the messages of two questions must not mix
	asked := map[string]context.CancelFunc{}
	for {
		var waiting []events.Waiting
		select {
		case <-ctx.Done():
			return
		case waiting = <-latest:
		}
		s.questions.mu.Lock()
		s.questions.waiting = waiting
		s.questions.mu.Unlock()
		for id, cancel := range asked {
			if !slices.ContainsFunc(waiting, func(q events.Waiting) bool { return q.ID == id }) {
				cancel()
				delete(asked, id)
			}
		}
		for _, q := range waiting {
			if asked[q.ID] == nil {
				ctx, cancel := context.WithCancel(ctx)
				asked[q.ID] = cancel
				senders.Go(func() {
					oneAtATime.Lock()
					defer oneAtATime.Unlock()
					s.sendQuestion(ctx, q)
				})
			}
		}
	}
}

func (s *session) sendQuestion(ctx context.Context, q events.Waiting) {
	for i, part := range s.adapter.Render(wordQuestion(q)) {
		if _, err := s.send(ctx, connection.Chat{ID: s.paired.OwnerChat, IsDirect: true}, part, fmt.Sprint("question ", q.ID, " ", i), time.Now()); err != nil {
			if ctx.Err() == nil {
				s.logError("a question was not sent", err)
			}
			return
		}
	}
}

// quoteQuestion returns the lines that may come from a sandbox, unless they are too long. Each has a bar, so none can close
// the block that they are in.
func quoteQuestion(q events.Waiting) (quoted string, fits bool) {
	for _, line := range slices.Concat([]string{q.Text}, q.Details) {
		if quoted += "| " + sanitize.Line(line) + "\n"; len(quoted) > maxQuestion {
			return "", false
		}
	}
	return withoutLocks(quoted), true
}

// wordQuestion puts the code last, so that the owner has it only with all that it approves.
func wordQuestion(q events.Waiting) string {
	head, code := fmt.Sprintf("%s **lnk asks, for the sandbox** `%s`\n\n", questionMark, q.Run.Name), questionCode(q)
	quoted, fits := quoteQuestion(q)
	if !fits {
		return head + fmt.Sprintf("The question is too long for a chat. Read it with `lnk sandbox questions`, or send `no %s`.", code)
	}
	ways := fmt.Sprintf("Send `%[1]s` for yes, or `no %[1]s`.", code)
	if slices.Contains(q.Choices, approval.ThisRun) {
		ways += fmt.Sprintf(" `run %s` allows it until the sandbox ends.", code)
	}
	if slices.Contains(q.Choices, approval.Always) {
		ways += fmt.Sprintf(" `always %s` allows it from now on.", code)
	}
	return head + "```\n" + quoted + "```\n\n" + ways
}

// takeAnswer passes on the owner's answer, and returns what to tell them.
func (s *session) takeAnswer(code string, answer approval.Answer) string {
	matching := s.questions.namedIn(code)
	if len(matching) == 0 {
		return fmt.Sprintf("No question has the code %s. It is answered, has expired, or did not come from lnk.", code)
	}
	if _, fits := quoteQuestion(matching[0]); len(matching) > 1 || !fits && answer != approval.No {
		return "That question can only be answered with `lnk sandbox questions`."
	}
	if err := s.agent.Answer(matching[0], answer); err != nil {
		return fmt.Sprintf("%s was not answered: %v", code, err)
	}
	return fmt.Sprintf("%s is answered: %s.", code, answer)
}
