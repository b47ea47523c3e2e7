package delivery

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/link"
)

// exchange is the connection for one message. It has one request open at a time, and serves no request of the harness's.
type exchange struct {
	Message
	conn  io.ReadWriteCloser
	lines *bufio.Scanner

	text     strings.Builder // of the turn that is being read
	newBlock bool            // a tool call has come since the last text
	answer   string          // the streamed text of the message's own turn
	hasRuns  bool
	inLater  bool     // the turn that is being read answers a background run
	later    []string // such answers, until they are passed on
	isLate   bool     // the message itself has been answered
}

func newExchange(conn io.ReadWriteCloser, m Message) *exchange {
	x := &exchange{Message: m, conn: conn, lines: bufio.NewScanner(conn)}
	x.lines.Buffer(nil, link.MaxLine)
	return x
}

// converse runs the message's turn on conn, and closes that when it is done. Hanging up is what cancels a turn.
func converse(ctx context.Context, conn io.ReadWriteCloser, m Message) (Answer, error) {
	x := newExchange(conn, m)
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	hangUp := func() {
		if stopWatching() {
			_ = conn.Close() // nothing is left to send
		}
	}
	session, err := x.open()
	var leaveGuest func(isOver bool)
	if err == nil {
		leaveGuest, err = m.keepGuest(string(session))
	}
	if err != nil {
		hangUp()
		return Answer{}, err
	}
	answer, err := x.prompt(session)
	if err != nil || !x.hasRuns || m.OnLater == nil && m.onBackground == nil {
		leaveGuest(!x.hasRuns && !errors.Is(err, errCutOff)) // a run may have begun just before the cut
		hangUp()
		return answer, err
	}
	ended := func() {}
	if m.onBackground != nil {
		ended = m.onBackground()
	}
	go func() {
		defer ended()
		defer hangUp()
		x.isLate = true
		x.passOnLater()
		_, err := call[struct{}](x, link.MethodAwaitRuns, acp.PromptRequest{SessionId: session, Prompt: []acp.ContentBlock{}}) // what is left is kept as unread
		leaveGuest(err == nil)
	}()
	return answer, nil
}

func (x *exchange) open() (acp.SessionId, error) {
	meta := link.Meta{On: x.Speaker.On, Delivery: &link.Delivery{
		ID: x.ID, Conversation: x.Conversation, Speaker: x.Speaker, Origin: x.Origin, Tools: x.Tools, Unattended: x.Unattended,
		ReadsLater: x.OnLater != nil, Keep: x.Keep,
	}}
	hello, err := call[acp.InitializeResponse](x, acp.AgentMethodInitialize, acp.InitializeRequest{ProtocolVersion: acp.ProtocolVersionNumber, Meta: meta.ForACP()})
	if err != nil {
		return "", err
	}
	if link.MetaOf(hello.Meta).Delivery == nil { // it would take the speaker for the owner
		return "", fault.New(fault.Stale, "the agent was started by an earlier lnk").Fix("stop it, and start it again")
	}
	if id := acp.SessionId(x.Chat); id != "" {
		_, err := call[acp.ResumeSessionResponse](x, acp.AgentMethodSessionResume, acp.ResumeSessionRequest{SessionId: id, Cwd: "/"})
		return id, err
	}
	created, err := call[acp.NewSessionResponse](x, acp.AgentMethodSessionNew, acp.NewSessionRequest{Cwd: "/", McpServers: []acp.McpServer{}})
	return created.SessionId, err
}

func (x *exchange) prompt(session acp.SessionId) (Answer, error) {
	blocks := []acp.ContentBlock{acp.TextBlock(x.Text)}
	for _, attachment := range x.Attachments {
		name := url.PathEscape(cmp.Or(link.Cut(attachment.Name, link.MaxName), "a file"))
		blob := &acp.BlobResourceContents{Uri: "file:///" + name, Blob: base64.StdEncoding.EncodeToString(attachment.Data)}
		blocks = append(blocks, acp.ResourceBlock(acp.EmbeddedResourceResource{BlobResourceContents: blob}))
	}
	response, err := call[acp.PromptResponse](x, acp.AgentMethodSessionPrompt, acp.PromptRequest{SessionId: session, Prompt: blocks})
	if err != nil {
		return Answer{}, err
	}
	meta := link.MetaOf(response.Meta)
	answer := Answer{Text: cmp.Or(meta.Answer, x.answer), Chat: meta.Chat, Stop: response.StopReason} // a command's answer is only streamed
	if answer.Stop == acp.StopReasonCancelled {
		return Answer{}, fault.New(fault.Refused, "%w by a cancel", ErrEnded)
	}
	if notice := link.StopNotice(answer.Stop); notice != "" {
		answer.Notices = []string{notice}
	}
	return answer, nil
}

// call sends a request, and reads updates until its response arrives.
func call[Response, Params any](x *exchange, method string, params Params) (result Response, err error) {
	request := &jsonrpc.Request{Method: method}
	request.ID, _ = jsonrpc.MakeID(method)
	request.Params, _ = json.Marshal(params) // every ACP type has a JSON form
	line, _ := jsonrpc.EncodeMessage(request)
	if len(line) >= link.MaxLine { // the harness would hang up
		return result, fault.New(fault.Usage, "with its attachments, the message is over %d bytes as JSON", link.MaxLine).Fix("send less at once")
	}
	if _, err := x.conn.Write(append(line, '\n')); err != nil {
		return result, errCutOff
	}
	for x.lines.Scan() {
		switch message, _ := jsonrpc.DecodeMessage(x.lines.Bytes()); message := message.(type) {
		case *jsonrpc.Request:
			var notification acp.SessionNotification
			if message.Method == acp.ClientMethodSessionUpdate && json.Unmarshal(message.Params, &notification) == nil {
				x.take(notification.Update)
			}
		case *jsonrpc.Response:
			if message.ID != request.ID {
				continue
			} else if message.Error != nil {
				return result, errorOf(message.Error)
			}
			return result, json.Unmarshal(message.Result, &result)
		}
	}
	return result, errCutOff
}

func errorOf(failure error) error {
	const longest = 2 << 10
	kind := fault.Refused
	if wire, ok := errors.AsType[*jsonrpc.Error](failure); ok && wire.Code == jsonrpc.CodeInvalidParams {
		kind = fault.Usage
	}
	return fault.New(kind, "%s", sanitize.Line(link.Cut(failure.Error(), longest)))
}

func (x *exchange) take(update acp.SessionUpdate) {
	switch {
	case update.UserMessageChunk != nil && link.MetaOf(update.UserMessageChunk.Meta).Ended != "":
		x.inLater = true
		x.text.Reset()
	case update.ToolCallUpdate != nil:
		meta, _ := update.ToolCallUpdate.Meta.Value()
		x.newBlock, x.hasRuns = true, x.hasRuns || link.MetaOf(meta).Background != ""
	case update.AgentMessageChunk == nil || update.AgentMessageChunk.Content.Text == nil:
	case link.MetaOf(update.AgentMessageChunk.Meta).Model == "":
		x.addText(update.AgentMessageChunk.Content.Text.Text)
	case x.inLater && x.OnLater != nil && x.text.Len() > 0: // this update ends an answer
		x.later = append(x.later, x.text.String())
		x.text.Reset()
		x.passOnLater()
	}
}

func (x *exchange) addText(text string) {
	if x.newBlock && x.text.Len() > 0 {
		text = "\n\n" + text
	}
	if x.newBlock = false; x.text.Len()+len(text) > link.MaxText {
		return
	}
	if x.text.WriteString(text); !x.inLater && !x.isLate {
		x.answer = x.text.String()
		x.OnText(x.answer)
	}
}

func (x *exchange) passOnLater() {
	for ; x.isLate && len(x.later) > 0; x.later = x.later[1:] {
		x.OnLater(x.later[0])
	}
}
