package delivery

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/coder/acp-go-sdk"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/base/excerpt"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/textfile"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/sandbox"
)

// maxPrompt limits the prompt of a headless turn. It becomes one argument, and Linux takes 128 KiB.
const maxPrompt = 100_000

// Lacks says what a harness other than Link Harness can't do with a delivered message.
func Lacks(harnessName string) string {
	return harnessName + " answers each message in a headless turn of its own: it is not told of earlier messages, reads no image or PDF, " +
		"and has none of Link Harness's commands and tools, such as schedules and subagents"
}

// askHeadless runs one turn of the harness called name, whether or not the agent is started.
func askHeadless(ctx context.Context, to agent.Handle, name string, m Message) (Answer, error) {
	if len(m.Tools) > 0 {
		return Answer{}, fault.New(fault.Usage, "only Link Harness can be offered fewer tools, and %s uses %s", to.Name, name)
	}
	if err := to.MustExist(); err != nil {
		return Answer{}, err
	}
	turn, err := lock(ctx, to, m.Conversation+m.Chat, ".lock")
	if err != nil {
		return Answer{}, err
	}
	defer turn.Close()
	log := to.Log()
	launch, err := to.OpenLaunch(name, log.Notice)
	if err == nil {
		launch, err = agent.Consent{Out: log}.ForTurn(launch) // it refuses what the owner has not allowed yet
	}
	if err != nil {
		return Answer{}, err
	}
	prompt, leftOut := headlessPrompt(launch.Agent.Config.Instructions, time.Now(), m)
	if len(prompt) > maxPrompt {
		return Answer{}, fault.New(fault.Usage, "%s takes a message of at most %d bytes, with its documents", name, maxPrompt).Fix("send less at once")
	}
	options, err := launch.ForAsk(prompt, nil)
	if err != nil {
		return Answer{}, err
	}
	out := &stream{onText: m.OnText}
	options.Stdout, options.Stderr = out, log
	if err := run(ctx, options, to, name); err != nil {
		return Answer{}, err
	}
	answer := Answer{Text: strings.TrimSpace(link.Text([]byte(out.text.String()))), Stop: acp.StopReasonEndTurn}
	if out.isCut {
		answer.Notices = append(answer.Notices, fmt.Sprintf("the answer was cut at %d bytes", link.MaxText))
	}
	if leftOut {
		answer.Notices = append(answer.Notices, name+" was not given the attachments that are not text; only Link Harness reads images and PDFs")
	}
	return answer, nil
}

func run(ctx context.Context, options sandbox.Options, to agent.Handle, name string) error {
	box, err := sandbox.Start(ctx, options)
	if err != nil {
		return err
	}
	result, err := box.Wait()
	return cmp.Or(err, failureOf(result, to, name))
}

func failureOf(result sandbox.Result, to agent.Handle, name string) error {
	switch {
	case result.EndedBy == sandbox.EndedByClient:
		return fault.New(fault.Refused, "%w by `lnk sandbox kill`", ErrEnded)
	case result.EndedBy != "":
		return fault.New(fault.Refused, "%w by its sandbox's time limit", ErrEnded).Fix("raise `timeout` in the sandbox.toml of %s", to.Name)
	case result.Status != 0:
		return fault.New(fault.Refused, "%s exited with status %d", name, result.Status).Fix("`lnk agent logs%s` shows why", to.Flag())
	}
	return nil
}

// headlessPrompt is the message as Link Harness would give it to its model. leftOut is set if it lacks an attachment.
func headlessPrompt(instructions linkconfig.Instructions, at time.Time, m Message) (prompt string, leftOut bool) {
	prompt = strings.ReplaceAll(m.Text, "\x00", "") // an argument can't have one
	if !m.Speaker.IsOwner() {
		prompt = link.Quote(m.Text)
	}
	if header := link.Header(instructions, at, m.Speaker); header != "" {
		prompt = header + "\n" + prompt
	}
	for _, attachment := range m.Attachments {
		name, text := link.Cut(attachment.Name, link.MaxName), string(textfile.Decode(attachment.Data))
		if utf8.ValidString(text) && !strings.Contains(text, "\x00") && !strings.HasPrefix(text, "%PDF-") {
			prompt += link.Document(name, attachment.Data)
		} else {
			prompt, leftOut = prompt+fmt.Sprintf("\n(%q was attached, and can't be shown.)", name), true
		}
	}
	return prompt, leftOut
}

// stream collects a harness's standard output.
type stream struct {
	text   strings.Builder
	isCut  bool
	onText func(string)
}

func (s *stream) Write(data []byte) (int, error) {
	kept := data[:min(len(data), link.MaxText-s.text.Len())]
	if s.isCut = s.isCut || len(kept) < len(data); len(kept) > 0 {
		s.text.Write(kept)
		text := s.text.String()
		tail := max(0, len(text)-utf8.UTFMax)
		s.onText(text[:tail+excerpt.WholeCharacters([]byte(text[tail:]))])
	}
	return len(data), nil
}
