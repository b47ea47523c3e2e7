package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/internal/link/bridge/launcher"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/schedule"
)

func chatServices() []string {
	return []string{string(connection.Telegram), string(connection.Slack), string(connection.Discord), string(connection.Signal)}
}

// oneService never prints a wrong argument, since that may be a token.
func oneService(cmd *cobra.Command, args []string) error {
	if len(args) == 1 && slices.Contains(chatServices(), args[0]) {
		return nil
	}
	return fault.New(fault.Usage, "%s takes the name of one service, and no token", cmd.CommandPath()).Fix("name one of %s", strings.Join(chatServices(), ", "))
}

func newAgentConnectCommand() *cobra.Command {
	return &cobra.Command{
		Use: "connect SERVICE", Short: "Reach an agent on Telegram, Slack, Discord or Signal", Args: oneService, ValidArgs: chatServices(),
		Long: `Connect an agent to a bot of its own on telegram, slack, discord or signal.
lnk asks for the bot's token, unless a variable has it, and prints a code. Send
that code to the bot as a direct message, and you are its owner.

Run it again to give the same bot a new token.`,
		Example: "  lnk agent connect telegram",
		RunE: withAgent(func(_ *cobra.Command, args []string, handle agent.Handle) error {
			program, err := sibling.Bridge.Path()
			if err == nil {
				err = os.Setenv(sibling.VersionVariable, sibling.Version)
			}
			if err != nil {
				return err
			}
			err = syscall.Exec(program, []string{program, launcher.Connect, handle.Name, args[0]}, os.Environ())
			return fmt.Errorf("can't start %s: %w", program, err)
		}),
	}
}

func newAgentDisconnectCommand() *cobra.Command {
	return &cobra.Command{
		Use: "disconnect SERVICE", Short: "Delete a connection, with its tokens and its waiting messages", Args: oneService, ValidArgs: chatServices(),
		RunE: withAgent(func(cmd *cobra.Command, args []string, handle agent.Handle) error {
			stranded := schedule.Store{Handle: handle}.Stranded(connection.Service(args[0]), "")
			err := handle.Connections().Remove(args[0])
			if err == nil {
				notifier(cmd)(fmt.Sprintf("%s is disconnected from %s, and its tokens are deleted here; they stay valid until you revoke them there", handle.Name, args[0]))
				for _, line := range stranded {
					notifier(cmd)(line)
				}
			}
			return err
		}),
	}
}

func newShareAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add [SERVICE]", Short: "Print a code that shares the chat in which you send it", ValidArgs: chatServices(),
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = withAgent(func(cmd *cobra.Command, args []string, handle agent.Handle) error {
		c, err := handle.Connections().Pick(cmp.Or(args...))
		if err != nil {
			return err
		}
		code, err := handle.Connections().NewShareCode(c.Service)
		if err != nil {
			return err
		}
		notify := notifier(cmd)
		notify(fmt.Sprintf("add the bot %s to the chat on %s, and within %.0f minutes mention it there with this code; every member can then use %s, with all its grants and notes",
			sanitize.Line(c.Bot.Name), c.Title, connections.CodeLifetime.Minutes(), handle.Name))
		if status, _ := handle.Status(); !status.Active() {
			notify(fmt.Sprintf("%s must be running to see the code (lnk agent start%s)", handle.Name, handle.Flag()))
		}
		if *asJSON {
			return printJSON(cmd, code)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), code.Text)
		return err
	})
	return cmd
}

func newShareListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the chats that an agent is shared with", Args: onlyFlags}
	asJSON := jsonFlag(cmd)
	cmd.RunE = withAgent(func(cmd *cobra.Command, _ []string, handle agent.Handle) error {
		chats, err := handle.Connections().SharedChats()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, chats)
		case len(chats) == 0:
			notifier(cmd)(fmt.Sprintf("%s is shared with no chat; `lnk agent share add%s` shares it", handle.Name, handle.Flag()))
			return nil
		}
		rows := [][]string{{"SERVICE", "ID", "NAME"}}
		for _, chat := range chats {
			rows = append(rows, []string{chat.Service, sanitize.Line(chat.ID), sanitize.Line(chat.Name)})
		}
		return printTable(cmd.OutOrStdout(), rows)
	})
	return cmd
}

func newShareRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove CHAT", Short: "Stop sharing an agent with a chat, which its id or name selects", Args: cobra.ExactArgs(1),
		Example: "  lnk agent share remove Family\n  lnk agent share remove -1001234567890",
		RunE: withAgent(func(cmd *cobra.Command, args []string, handle agent.Handle) error {
			chat, err := handle.Connections().Unshare(args[0])
			if err == nil {
				notifier(cmd)(fmt.Sprintf("%s is no longer shared with %q on %s", handle.Name, cmp.Or(chat.Name, chat.ID), chat.Service))
				for _, line := range (schedule.Store{Handle: handle}).Stranded(connection.Service(chat.Service), chat.ID) {
					notifier(cmd)(line)
				}
			}
			return err
		}),
	}
}

// withChatIDLast puts the id of a group on Telegram, which is negative, where `share remove` does not take it for a flag.
func withChatIDLast(root *cobra.Command, args []string) []string {
	at := slices.IndexFunc(args, func(arg string) bool {
		return len(arg) > 1 && arg[0] == '-' && strings.Trim(arg[1:], "0123456789") == ""
	})
	if at < 0 || slices.Contains(args, "--") {
		return args
	}
	others := slices.Concat(args[:at], args[at+1:])
	if cmd, _, err := root.Find(others); err != nil || cmd.CommandPath() != "lnk agent share remove" {
		return args
	}
	return append(others, "--", args[at])
}

func describeConnections(all []connections.Status) (lines []string) {
	for _, c := range all {
		line := c.Service
		if c.Bot.ID != "" {
			line += " as " + cmp.Or(c.Bot.Name, c.Bot.ID)
		}
		line += ": " + string(c.State)
		if c.State == connections.Off {
			line += ", until the agent is started"
		}
		if !c.Since.IsZero() {
			line += ", since " + c.Since.Local().Format(time.DateTime)
		}
		if !c.Retry.IsZero() {
			line += ", next attempt at " + c.Retry.Local().Format(time.TimeOnly)
		}
		if c.Problem != "" {
			line += ": " + c.Problem
		}
		lines = append(lines, sanitize.Line(line))
		for _, gap := range c.Gaps {
			lines = append(lines, sanitize.Line(c.Service+": "+gap.String()))
		}
	}
	return lines
}
