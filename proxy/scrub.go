package proxy

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// swap is a text that must not enter the sandbox, and what it sees instead.
type swap struct{ hidden, shown []byte }

func addSwap(swaps []swap, hidden, shown string) []swap {
	if slices.ContainsFunc(swaps, func(s swap) bool { return string(s.hidden) == hidden }) {
		return swaps
	}
	return append(swaps, swap{[]byte(hidden), []byte(shown)})
}

// scrubber applies swaps to a stream. It holds back only a tail that could be the start of a hidden text.
type scrubber struct {
	swaps []swap
	held  []byte
}

// push appends to out what can be shown once chunk has come. last says that nothing follows.
func (s *scrubber) push(out, chunk []byte, last bool) []byte {
	data := chunk
	if len(s.held) > 0 {
		data = slices.Concat(s.held, chunk)
	}
	undecided := func(from int) int {
		if last {
			return len(data)
		}
		return from + s.undecidedFrom(data[from:])
	}
	found := slices.Repeat([]int{-1}, len(s.swaps))
	done, limit := 0, undecided(0)
	for {
		at, match := s.nextMatch(data, done, found)
		if at >= limit {
			break
		}
		out = append(append(out, data[done:at]...), match.shown...)
		if done = at + len(match.hidden); done > limit {
			limit = undecided(done)
		}
	}
	s.held = append(s.held[:0], data[limit:]...)
	return append(out, data[done:limit]...)
}

// nextMatch finds the first and longest match at or after from, or len(data).
// found remembers where each swap matches next, which keeps the search linear.
func (s *scrubber) nextMatch(data []byte, from int, found []int) (at int, match swap) {
	at = len(data)
	for i, candidate := range s.swaps {
		if found[i] < from {
			found[i] = len(data)
			if offset := bytes.Index(data[from:], candidate.hidden); offset >= 0 {
				found[i] = from + offset
			}
		}
		if found[i] < at || found[i] == at && len(candidate.hidden) > len(match.hidden) {
			at, match = found[i], candidate
		}
	}
	return at, match
}

// undecidedFrom returns where the longest tail starts that more bytes could make a match.
func (s *scrubber) undecidedFrom(data []byte) int {
	start := len(data)
	for _, candidate := range s.swaps {
		for i := max(0, len(data)-len(candidate.hidden)+1); i < start; i++ {
			if data[i] == candidate.hidden[0] && bytes.HasPrefix(candidate.hidden, data[i:]) {
				start = i
			}
		}
	}
	return start
}

func scrubText(swaps []swap, text string) string {
	s := scrubber{swaps: swaps}
	return string(s.push(nil, []byte(text), true))
}

func scrubHeader(swaps []swap, header http.Header) {
	if len(swaps) == 0 {
		return
	}
	for name, values := range header {
		// A name's case was changed on the way here.
		lower := bytes.ToLower([]byte(name))
		if slices.ContainsFunc(swaps, func(s swap) bool { return bytes.Contains(lower, bytes.ToLower(s.hidden)) }) {
			delete(header, name)
		}
		for i := range values {
			values[i] = scrubText(swaps, values[i])
		}
	}
}

var errOpaqueReply = errors.New("its reply has a Content-Encoding that lnk did not ask for, and can't search for secrets")

// scrubReply makes a reply's body plain, and hides echoes in it.
func scrubReply(swaps []swap, reply *http.Response) error {
	if reply.Body == http.NoBody || reply.ContentLength == 0 || reply.Request.Method == http.MethodHead {
		return nil
	}
	body := &scrubbedBody{Closer: reply.Body, scrubber: scrubber{swaps: swaps}}
	compressed := reply.Body
	switch strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		body.source = reply.Body
	case "gzip", "x-gzip":
		body.open = func() (io.Reader, error) { return gzip.NewReader(compressed) }
	case "deflate":
		body.open = func() (io.Reader, error) { return zlib.NewReader(compressed) }
	default:
		return errOpaqueReply
	}
	if body.source == nil || slices.ContainsFunc(swaps, func(s swap) bool { return len(s.hidden) != len(s.shown) }) {
		reply.Header.Del("Content-Encoding")
		reply.Header.Del("Content-Length")
		reply.ContentLength = -1
	}
	reply.Body = body
	return nil
}

type scrubbedBody struct {
	io.Closer
	scrubber
	open   func() (io.Reader, error) // put off, so that a stream's header need not wait for its first event
	source io.Reader
	space  []byte
	ready  []byte
	err    error
}

func (b *scrubbedBody) Read(p []byte) (int, error) {
	if b.source == nil && b.err == nil {
		b.source, b.err = b.open()
	}
	for len(b.ready) == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.source.Read(p)
		b.space = b.push(b.space[:0], p[:n], errors.Is(b.err, io.EOF))
		b.ready = b.space
	}
	if len(b.ready) == 0 {
		return 0, b.err
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}
