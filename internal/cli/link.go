package cli

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/link/client"
	linkhost "github.com/lnk-sandbox/lnk/internal/link/host"
)

func addModelFlags(cmd *cobra.Command) {
	cmd.Flags().String("model", "", "Link Harness's model, as `MAKER/NAME`; the makers are anthropic, openai, openrouter and ollama")
	cmd.Flags().String("fallback", "", "the `MAKER/NAME` that answers when the model can't; \"none\" removes it")
}

func modelSettings(cmd *cobra.Command) (settings []agent.Setting, err error) {
	for _, key := range []agent.SettingKey{agent.KeyModel, agent.KeyFallback} {
		flag := string(key)
		name, _ := cmd.Flags().GetString(flag)
		if !cmd.Flags().Changed(flag) {
			continue
		}
		if err := needLinkHarness(cmd, "--"+flag); err != nil {
			return nil, err
		}
		if name == "none" {
			name = ""
		} else if _, err := linkconfig.ParseModel(name); err != nil {
			return nil, usageError(cmd, "--%s: %w", flag, err)
		}
		settings = append(settings, agent.Set(key, name))
	}
	return settings, nil
}

const noWords = "Link Harness takes no words after --; its settings are in agent.toml"

func agentSettings(cmd *cobra.Command, notice func(string)) (*agent.Agent, error) {
	handle, err := agentHandle(cmd)
	if err != nil {
		return nil, err
	}
	return agent.OpenSettings(handle, notice)
}

// otherHarness returns the harness that cmd's agent uses, or "" if that is Link Harness.
func otherHarness(cmd *cobra.Command) (string, error) {
	a, err := agentSettings(cmd, nil)
	if err != nil {
		return "", err
	}
	chosen, _ := cmd.Flags().GetString("harness")
	if name := cmp.Or(chosen, a.Config.Harness); name != harness.Link {
		return name, nil
	}
	return "", nil
}

func needLinkHarness(cmd *cobra.Command, what string) error {
	other, err := otherHarness(cmd)
	if other != "" {
		return fault.New(fault.Usage, "%s needs Link Harness, and this agent uses %s", what, other).Fix("switch it with `lnk agent use --harness link`, or name another with --agent")
	}
	return err
}

func connectToLink(cmd *cobra.Command) (*linkhost.Conn, error) {
	handle, err := agentHandle(cmd)
	if err = cmp.Or(err, needLinkHarness(cmd, cmd.Name())); err != nil {
		return nil, err
	}
	if status, _ := handle.Status(); handle.Backend != "" && status.Active() && status.Harness == harness.Link { // Connect reports an error
		return nil, fault.New(fault.Usage, "%s is running, and keeps the back end of its start", handle.Name).
			Fix("leave out --backend, or run `lnk agent start --backend %s%s`", handle.Backend, handle.Flag())
	}
	conn, err := linkhost.Connect(cmd.Context(), handle, "-"+cmd.Name(), func() (*agent.Launch, error) { return consentedLaunch(cmd) })
	if err == nil {
		offerNotes(cmd)
	}
	return conn, err
}

// withConsole runs use with a Console on lnk's own streams.
func withConsole(cmd *cobra.Command, use func(*client.Console) error) error {
	handle, err := agentHandle(cmd)
	if err != nil {
		return err
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	began, session := time.Now(), ""
	connect := func() (*linkhost.Conn, error) {
		conn, err := connectToLink(cmd)
		if err == nil {
			session = conn.Session
		}
		return conn, err
	}
	console := &client.Console{
		User: handle.User, Connect: connect,
		In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Interrupts: interrupts, Terminal: hasTerminal() && term.IsTerminal(int(os.Stdout.Fd())),
	}
	cmd.SetErr(console.Notices())
	console.Chat, _ = cmd.Flags().GetString("chat")
	defer func() {
		console.Close()
		handle.ReportChanges(session, began, notifier(cmd))
	}()
	if err = use(console); errors.Is(err, client.ErrInterrupted) {
		return interruptError{}
	}
	return err
}

const chatUsage = "continue the conversation `ID`, from the list of your chats"

func newAgentChatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "chat", Short: "Talk with an agent that runs Link Harness", Args: cobra.NoArgs, PreRun: printHome,
		Long: "Talk with an agent that runs Link Harness, in the conversation of your last chat. Each line is a message, including anything pasted into it.\n" +
			"Ctrl-C cancels a turn, Ctrl-D leaves, and /help lists the commands.",
	}
	cmd.Flags().String("chat", "", chatUsage)
	withBackendFlag(cmd)
	cmd.RunE = withAgent(func(cmd *cobra.Command, _ []string, handle agent.Handle) error {
		printed, err := printScheduledAnswers(handle, cmd.OutOrStdout(), notifier(cmd))
		if err != nil {
			notifier(cmd)(err.Error())
		}
		if other, _ := otherHarness(cmd); printed && other != "" { // there is no chat to go on with
			return nil
		}
		return withConsole(cmd, func(console *client.Console) error {
			console.WhileIdle = func(out io.Writer, notice func(string)) {
				_, _ = printScheduledAnswers(handle, out, notice) // the next chat reports the error
			}
			return console.RunChat()
		})
	})
	return cmd
}

func newAgentACPCommand() *cobra.Command {
	return withBackendFlag(&cobra.Command{
		Use: "acp", Short: "Serve Link Harness to an editor, by the Agent Client Protocol on stdin and stdout", Args: cobra.NoArgs, PreRun: printHome,
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := connectToLink(cmd)
			if err != nil {
				return err
			}
			defer conn.Close()
			handle, _ := agentHandle(cmd) // connectToLink has already checked it
			return client.Relay(cmd.Context(), handle.User, conn, os.Stdin, os.Stdout)
		},
	})
}

func addLinkAskFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.String("from", "", "send it as a message from `NAME`, who is not you (Link Harness)")
	flags.StringArray("attach", nil, "send an image, PDF or text `FILE` with it (Link Harness)")
	flags.String("chat", "", chatUsage+" (Link Harness)")
}

// refuseLinkAskFlags is for an agent that uses another harness.
func refuseLinkAskFlags(cmd *cobra.Command) error {
	for _, name := range []string{"from", "attach", "chat"} {
		if cmd.Flags().Changed(name) {
			return needLinkHarness(cmd, "--"+name)
		}
	}
	return nil
}

func askLinkHarness(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	from, _ := flags.GetString("from")
	files, _ := flags.GetStringArray("attach")
	prompt, words, err := promptOf(cmd, args)
	switch {
	case err != nil:
		return err
	case len(words) > 0:
		return usageError(cmd, noWords)
	case flags.Changed("from") && (strings.TrimSpace(from) == "" || len(from) > 200): // an unset variable must not mean the owner
		return usageError(cmd, "--from is a name of 1 to 200 bytes")
	}
	return withConsole(cmd, func(console *client.Console) error {
		err := console.Ask(prompt, from, files)
		if console.Chat == "" || err == nil || errors.Is(err, client.ErrInterrupted) {
			return err
		}
		printError(cmd, err) // the harness ran, so the status is not lnk's own
		return exitStatus(statusFinding)
	})
}
