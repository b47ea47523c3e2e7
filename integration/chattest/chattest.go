//go:build linux

// Package chattest serves stand-ins for Telegram, Slack, Discord and Signal in a lab, at the services' own host names.
//
// Each is a server that others wrote: npm's @openclaw/crabline, or slack-go's slacktest. The function that starts one
// says what it adds in front. A test writes to the bot with [Service.Send], and reads its answers with [Service.WaitFor].
package chattest

import (
	"bytes"
	"image"
	"image/jpeg"
	"slices"
	"strings"
	"sync"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// Person is somebody who writes to the bot. The services know nothing of these roles.
type Person int

// The people.
const (
	Owner Person = iota
	Member
	Stranger
)

func (p Person) String() string { return [...]string{"Olivia", "Martin", "Stan"}[p] }

// Place is a chat.
type Place string

// The chats that everybody is in. Thread is a topic or a thread of Group, which Signal lacks.
const (
	Group  Place = "the group"
	Thread Place = "the thread"
)

// Direct is a person's own chat with the bot.
func (p Person) Direct() Place { return Place("the chat with " + p.String()) }

// Message is what a person sends. Its zero value is from Owner, in the sender's direct chat.
type Message struct {
	From        Person
	In          Place
	Text        string
	MentionsBot bool
	// HasPhoto attaches [Photo].
	HasPhoto bool
}

// Photo is the content of every photo.
func Photo() []byte {
	var photo bytes.Buffer
	_ = jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 8, 8)), nil)
	return photo.Bytes()
}

// photoMark ends the text of a message with a photo on its way through crabline, whose people can send only text.
const photoMark = " [photo]"

// Service is a running stand-in.
type Service struct {
	// Name is the service as the command line has it.
	Name string
	// Env has the bot's credentials, as NAME=VALUE. WrongEnv has well-formed ones that the service refuses.
	Env, WrongEnv []string
	// Tokens are the secrets in Env.
	Tokens []string

	inject func(Message)

	mu sync.Mutex
	// places has each chat by the service's id for it.
	places map[string]Place
	posts  []post
}

type post struct{ chat, id, text string }

// Send has a person write. On Discord, it waits for the bot to connect.
func (s *Service) Send(message Message) {
	if message.In == "" {
		message.In = message.From.Direct()
	}
	if message.HasPhoto {
		message.Text += photoMark
	}
	s.inject(message)
}

// Posts returns the bot's messages in a chat, as they read after its edits, in the service's markup.
func (s *Service) Posts(in Place) (texts []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.posts {
		if s.places[p.chat] == in {
			texts = append(texts, p.text)
		}
	}
	return texts
}

// WaitFor returns the bot's first message in a chat that contains text and is no draft, once there is one.
func (s *Service) WaitFor(t lab.T, in Place, text string) (found string) {
	t.Helper()
	lab.WaitFor(t, text+" in "+string(in), func() bool {
		posts := s.Posts(in)
		at := slices.IndexFunc(posts, func(post string) bool { return strings.Contains(post, text) && !IsDraft(post) })
		if at >= 0 {
			found = posts[at]
		}
		return at >= 0
	})
	return found
}

// IsDraft reports whether a message of the bot's says that it is not the whole answer.
func IsDraft(post string) bool { return strings.HasSuffix(post, "(unfinished)") }

func (s *Service) name(chat string, place Place) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.places == nil {
		s.places = map[string]Place{}
	}
	s.places[chat] = place
}

// record notes a new message of the bot's.
func (s *Service) record(chat, id, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.posts = append(s.posts, post{chat, id, text})
}

// edit changes a message. The chat of one in a thread starts with that of its group.
func (s *Service) edit(chat, id, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range s.posts {
		if p.id == id && strings.HasPrefix(p.chat, chat) {
			s.posts[i].text = text
		}
	}
}
