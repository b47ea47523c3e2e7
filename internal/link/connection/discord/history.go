package discord

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/bwmarrin/discordgo"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
)

const (
	// overlap is how long a message may come after a later one of another chat.
	overlap = time.Minute
	// An id has the milliseconds since epoch above its lowest timeShift bits.
	epoch, timeShift = 1420070400000, 22
)

func timeOf(id string) time.Time {
	number, _ := strconv.ParseInt(id, 10, 64)
	return time.UnixMilli(number>>timeShift + epoch)
}

func later(a, b string) string { return slices.MaxFunc([]string{a, b}, compareIDs) }

// raiseFloor follows a message that is passed on. What came after known may not have been seen yet.
func (r *receiver) raiseFloor(id string, known time.Time) {
	if elapsed := min(timeOf(id).UnixMilli(), known.UnixMilli()) - overlap.Milliseconds() - epoch; elapsed > 0 {
		r.floor = later(r.floor, strconv.FormatInt(elapsed<<timeShift, 10))
	}
}

// catchUp fetches what came while there was no session, since the Gateway keeps nothing for a new one. It passes that on in
// the order of its times, so that the floor skips none.
func (r *receiver) catchUp(ctx context.Context) error {
	began := time.Now()
	starts, err := r.starts(ctx)
	if err != nil {
		return err
	}
	var missed []*discordgo.Message
	for _, channel := range slices.Sorted(maps.Keys(starts)) {
		messages, err := r.readBack(ctx, channel, starts[channel])
		if err != nil {
			return err
		}
		missed = append(missed, messages...)
	}
	slices.SortFunc(missed, func(a, b *discordgo.Message) int { return compareIDs(a.ID, b.ID) })
	for _, m := range missed {
		r.raiseFloor(m.ID, began)
		if err := r.deliver(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// starts returns the channels that may have missed messages, each with the id after which those begin.
func (r *receiver) starts(ctx context.Context) (map[string]string, error) {
	starts := map[string]string{}
	for _, id := range r.config.HeardChats() {
		if r.floor == "" {
			break
		}
		channels, err := r.channelsOf(ctx, id)
		if err := r.reportRejection(ctx, id, r.floor, err); err != nil {
			return nil, err
		}
		for _, channel := range channels {
			starts[channel] = r.floor
		}
	}
	for _, last := range r.marks {
		starts[last.channel] = later(last.message, r.floor)
	}
	return starts, nil
}

// channelsOf returns a chat itself, and its threads that have messages after the floor. With an error it returns those so far.
func (r *receiver) channelsOf(ctx context.Context, id string) (ids []string, err error) {
	channel, err := get[discordgo.Channel](ctx, r.client, "channels/"+id, "")
	if err != nil {
		return nil, err
	}
	if channel.Type != discordgo.ChannelTypeGuildForum && channel.Type != discordgo.ChannelTypeGuildMedia { // Those have only threads.
		ids = append(ids, id)
	}
	if channel.GuildID == "" || channel.Type == discordgo.ChannelTypeGuildVoice || channel.Type == discordgo.ChannelTypeGuildStageVoice {
		return ids, nil
	}
	add := func(threads []*discordgo.Channel) {
		for _, thread := range threads {
			if thread != nil && thread.ParentID == id && compareIDs(thread.LastMessageID, r.floor) > 0 {
				ids = append(ids, thread.ID)
			}
		}
	}
	active, err := get[discordgo.ThreadsList](ctx, r.client, "guilds/"+channel.GuildID+"/threads/active", "")
	if add(active.Threads); err == nil {
		err = r.listArchived(ctx, id, "/threads/archived/public", add, func(last *discordgo.Channel) string {
			if last.ThreadMetadata == nil || last.ThreadMetadata.ArchiveTimestamp.Before(timeOf(r.floor)) {
				return ""
			}
			return last.ThreadMetadata.ArchiveTimestamp.Format(time.RFC3339Nano)
		})
	}
	if err == nil && channel.Type == discordgo.ChannelTypeGuildText { // A mention makes the bot a member of a private thread.
		err = r.listArchived(ctx, id, "/users/@me/threads/archived/private", add, func(last *discordgo.Channel) string { return last.ID })
	}
	return ids, err
}

// listArchived gives add each page of a list of threads. next returns where the page after a thread begins, or "" if none is needed.
func (r *receiver) listArchived(ctx context.Context, channel, list string, add func([]*discordgo.Channel), next func(*discordgo.Channel) string) error {
	before := ""
	for range maxPages {
		page, err := get[discordgo.ThreadsList](ctx, r.client, "channels/"+channel+list, pageQuery(before))
		add(page.Threads)
		last := len(page.Threads) - 1
		if err != nil || !page.HasMore || last < 0 || page.Threads[last] == nil || next(page.Threads[last]) == "" {
			return err
		}
		before = next(page.Threads[last])
	}
	return r.report(ctx, channel, connection.Gap{From: timeOf(r.floor), To: time.Now(), Cause: "it has too many threads to read back"})
}

func pageQuery(before string) string {
	query := "?limit=" + strconv.Itoa(pageSize)
	if before != "" {
		query += "&before=" + url.QueryEscape(before)
	}
	return query
}

// readBack returns a channel's newest messages, as far back as start, and reports what it leaves out.
func (r *receiver) readBack(ctx context.Context, channel, start string) (messages []*discordgo.Message, err error) {
	before := ""
	for range maxPages {
		page, err := get[[]*discordgo.Message](ctx, r.client, "channels/"+channel+"/messages", pageQuery(before))
		page = slices.DeleteFunc(page, func(m *discordgo.Message) bool { return m == nil || compareIDs(m.ID, start) <= 0 })
		if messages = append(messages, page...); err != nil || len(page) < pageSize {
			return messages, r.reportRejection(ctx, channel, start, err)
		}
		before = page[len(page)-1].ID
	}
	return messages, r.report(ctx, channel, connection.Gap{From: timeOf(start), To: timeOf(before), Cause: "there were too many to read back"})
}

// reportRejection returns any other error as it is.
func (r *receiver) reportRejection(ctx context.Context, channel, start string, err error) error {
	if !errors.Is(err, connection.ErrRejected) {
		return err
	}
	return r.report(ctx, channel, connection.Gap{From: timeOf(start), To: time.Now(), Cause: err.Error(), IsLasting: true})
}

// report passes on a gap, if it is in a heard chat.
func (r *receiver) report(ctx context.Context, channel string, gap connection.Gap) error {
	chat, err := r.chat(ctx, channel)
	if errors.Is(err, connection.ErrRejected) {
		chat = connection.Chat{ID: channel}
	} else if err != nil {
		return err
	}
	if !slices.Contains(r.config.HeardChats(), chat.ID) {
		return nil
	}
	return r.accept(connection.Message{Chat: chat, Gap: &gap})
}
