package link

import (
	"github.com/coder/acp-go-sdk"

	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
)

// MetaKey is the key of lnk's additions in ACP's and MCP's _meta.
const MetaKey = "lnk"

// Connection is the kind of client that a message came from, as the prompt names it.
type Connection string

// The connections.
const (
	OnChat     Connection = "the terminal chat"
	OnAsk      Connection = "the command line"
	OnEditor   Connection = "an editor"
	OnRun      Connection = "Link Run"
	OnSchedule Connection = "Link Scheduler"
	OnTask     Connection = "Link Task"
	OnTeam     Connection = "Link Team"
)

// Origin is where a chain of messages began. Whatever a turn starts takes the origin of that turn's message along.
type Origin struct {
	On Connection `json:"on,omitempty"`
	// Conversation is the key under which the message was delivered, or "" for one from chat, ask or an editor.
	Conversation string `json:"conversation,omitempty"`
	// Account is the service's id of whoever wrote it in a chat, unless that is the owner in person. A schedule keeps its maker's.
	Account string `json:"account,omitempty"`
	// Schedule is the id of the schedule whose firing it was.
	Schedule string `json:"schedule,omitempty"`
	// Hops counts the messages between agents since then.
	Hops int `json:"hops,omitempty"`
}

// Delivery describes the one message that package delivery sends on a connection.
type Delivery struct {
	ID string `json:"id"`
	// Conversation is the key of the conversation that session/new opens.
	Conversation string   `json:"conversation,omitempty"`
	Speaker      Speaker  `json:"speaker"`
	Origin       Origin   `json:"origin"`
	Tools        []string `json:"tools,omitempty"`
	Unattended   bool     `json:"unattended,omitempty"`
	// ReadsLater says that the caller passes on the answers to the message's background runs, so that they are not unread.
	ReadsLater bool `json:"reads_later,omitempty"`
	// Keep, in a schedule's firing, has the conversations of earlier firings that must not be deleted yet.
	Keep []string `json:"keep,omitempty"`
}

// Meta is what lnk's own clients add to ACP.
type Meta struct {
	// On is the connection, in initialize. The default is OnEditor.
	On Connection `json:"on,omitempty"`
	// Continue, in session/new, resumes the last conversation that began on this connection.
	Continue bool `json:"continue,omitempty"`
	// History, in session/new and session/resume, asks for the conversation's last messages. In an update it marks one of them.
	History bool `json:"history,omitempty"`
	// From, in session/prompt and in a call of memory, names a speaker who is not the owner.
	From string `json:"from,omitempty"`
	// Turn, in a call of a built-in tool, is the same for all calls that answer one message.
	Turn string `json:"turn,omitempty"`
	// Standing, Kind and Origin, in a call of a built-in tool, are those of the message that the turn answers. If it answers
	// several, Standing is the least of theirs. The turn for a background run has the standing and origin of the turn that began it.
	Standing Standing `json:"standing,omitempty"`
	Kind     Kind     `json:"kind,omitempty"`
	Origin   Origin   `json:"origin,omitzero"`
	// Tools, in such a call, are the only tools and servers that the conversation is offered. None means all.
	Tools []string `json:"tools,omitempty"`
	// InSubagent, in such a call, says that a background run is to end once nobody waits for it.
	InSubagent bool `json:"in_subagent,omitempty"`
	// Delivery, in initialize, describes the connection's message. An empty one in the reply says that the harness has understood it.
	Delivery *Delivery `json:"delivery,omitempty"`
	// Linger, in session/prompt, also waits for the answers to its background runs.
	Linger bool `json:"linger,omitempty"`

	// Chat, in the reply to session/prompt, is the conversation that the session is now in. In a call of a built-in tool it is the caller's.
	Chat string `json:"chat,omitempty"`
	// Model, in that reply and in the update that ends an answer, is the model that wrote the answer.
	Model linkconfig.Model `json:"model,omitempty"`
	// Answer, in that reply to a delivery, is the whole text of the answer.
	Answer string `json:"answer,omitempty"`

	// Background, in the result of a call of run, is the id to wait for. In an update it names a background run that has begun.
	Background string `json:"background,omitempty"`
	// Ended, in the result of that wait and in an update, names a background run that has ended.
	Ended string `json:"ended,omitempty"`
}

// SpeaksFor reports whether a call's speaker may change what was made for the speaker with this name and account.
// Members choose their names, so only the account counts for them. It also covers what their runs and subagents have made.
func (m Meta) SpeaksFor(name, account string) bool {
	return m.Origin.Account == account && (m.From == name || account != "" && m.Kind == KindChat)
}

// MetaOf reads lnk's part of an ACP message's _meta.
func MetaOf(meta acp.Meta) (ours Meta) {
	_ = meta.Get(MetaKey, &ours) // other clients send none
	return ours
}

// ForACP returns m as the _meta of an ACP message.
func (m Meta) ForACP() (meta acp.Meta) {
	_ = meta.Set(MetaKey, m) // it has a JSON form
	return meta
}

// MethodSteer is the ACP extension that adds a message to a running turn. Injected is its outcome if there was such a turn.
const MethodSteer, Injected = "_session/steering", "injected"

// MethodAwaitRuns is the ACP extension that returns once each background run of the caller's has been answered.
const MethodAwaitRuns = "_lnk/await_runs"

// MethodAtWork is the ACP extension that lists the conversations whose background runs or subagents have yet to be answered.
const MethodAtWork = "_lnk/at_work"

// AtWorkResult is the response to MethodAtWork.
type AtWorkResult struct {
	Chats []string `json:"chats"`
}

// MethodStop is the ACP extension that ends all the subagents of a conversation, and a turn that answers one or a background run.
const MethodStop = "_lnk/stop"

// StopResult is the response to MethodStop. Found says that there was something to end.
type StopResult struct {
	Found bool `json:"found"`
}

// SteerResult is the response to MethodSteer.
type SteerResult struct {
	Outcome string `json:"outcome"`
	Reason  string `json:"reason,omitempty"`
}

// StopNotice explains why an answer may be incomplete, or is "".
func StopNotice(stop acp.StopReason) string {
	return map[acp.StopReason]string{
		acp.StopReasonMaxTokens:       "the answer was cut at the model's limit",
		acp.StopReasonMaxTurnRequests: "the model used all its rounds of tool calls ([turn] rounds), and answered with what it had",
		acp.StopReasonRefusal:         "the model declined to go on, so this turn is left out of what it is sent",
	}[stop]
}
