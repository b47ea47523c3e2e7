package bridge

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
)

func errTooLarge() error {
	return fault.New(fault.Usage, "the attachments of a message may have %d MiB together", maxAttached>>20)
}

// contents returns what a message has besides its text. Its errors are for the sender.
func (r *reply) contents(ctx context.Context) ([]delivery.Attachment, error) {
	m := &r.item.Value.Message
	if m.Unreadable != "" {
		return nil, fault.New(fault.Usage, "the agent takes text, photos and documents, and this is %s", m.Unreadable)
	}
	return r.download(ctx, m.Attachments)
}

// download fetches all the attachments of a message, or none. Its errors are for the sender.
func (s *session) download(ctx context.Context, attachments []connection.Attachment) (files []delivery.Attachment, err error) {
	if len(attachments) > maxAttachments {
		return nil, fault.New(fault.Usage, "a message may have %d attachments", maxAttachments)
	}
	room := int64(maxAttached)
	for _, attachment := range attachments {
		if attachment.Size > room {
			return nil, errTooLarge()
		}
		data, err := s.fetch(ctx, attachment, room+1)
		if err != nil {
			return nil, fault.New(fault.Usage, "%q could not be fetched: %w", attachment.Name, err)
		}
		if room -= int64(len(data)); room < 0 { // the size that the service gave was wrong, or unknown
			return nil, errTooLarge()
		}
		files = append(files, delivery.Attachment{Name: s.redact(attachment.Name), Data: s.redactFile(data)})
	}
	return files, nil
}

// fetch gives up after a while, since the rest of the conversation waits. Its failures are not the connection's, since files
// may come from a host of their own.
func (s *session) fetch(ctx context.Context, attachment connection.Attachment, limit int64) (data []byte, err error) {
	const patience, timeout = 5 * time.Minute, 2 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	attempt := func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		body, err := s.conn.Download(ctx, attachment)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return io.ReadAll(io.LimitReader(body, limit))
	}
	for failures := 0; ; failures++ {
		if data, err = attempt(); err == nil || errors.Is(err, connection.ErrRejected) {
			return data, err
		}
		wait, early := growingDelay(failures), s.network.opened()
		if limited, ok := errors.AsType[*connection.RateLimitError](err); ok {
			wait, early = limited.Wait, nil
		}
		if failures == 0 {
			s.logError("an attachment has to wait", err)
		}
		if !sleep(ctx, wait, early) {
			return nil, err
		}
	}
}
