package signal

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/lnk-sandbox/lnk/internal/base/child"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

// installAdvice names the first version that sends all its traffic through a proxy, as does checkVersion.
const installAdvice = "Install signal-cli 0.13.22 or later from https://github.com/AsamK/signal-cli, in a folder on PATH that no sandbox can write."

// keeper is the shell script that runs signal-cli.
//
//go:embed keeper.sh
var keeper string

// program is a running signal-cli.
type program struct {
	rpc     *jsonrpc2.Conn
	journal journal
	// grown has a value once the journal has a new line.
	grown chan struct{}
	// stop ends it, and waits for that.
	stop func()
	// ended is closed once it has exited. complaint is complete then.
	ended        chan struct{}
	complaint    tail
	isSubscribed atomic.Bool
}

// start runs signal-cli with the given options, and waits until it answers.
func (c *client) start(ctx context.Context, options ...string) (*program, error) {
	lock, err := c.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	online, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	p, err := c.spawn(online, cutOff, lock, options)
	if err != nil {
		cutOff()
		return nil, err
	}
	if err := p.checkVersion(ctx); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

// lock waits for the end of a signal-cli that has outlasted its bridge. The next one inherits the lock.
func (c *client) lock(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, wire.Timeout, errors.New("an earlier signal-cli is still running; end it"))
	defer cancel()
	for {
		lock, err := store.OpenLocked(filepath.Join(c.dir, "running.lock"), os.O_RDWR|os.O_CREATE, store.Exclusive|store.NoWait)
		if !errors.Is(err, store.ErrLocked) {
			return lock, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// spawn starts a signal-cli that reaches Signal until cutOff ends online.
func (c *client) spawn(online context.Context, cutOff func(), lock *os.File, options []string) (p *program, err error) {
	output, err := createJournal(c.journalDir())
	if err != nil {
		return nil, err
	}
	defer output.Close()
	printed, err := os.Open(output.Name())
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_, _ = printed.Close(), os.Remove(output.Name())
		}
	}()
	proxy, err := openRelay(online)
	if err != nil {
		return nil, err
	}
	command, err := c.command(online, output.Name(), proxy.properties(), options)
	if err != nil {
		return nil, err
	}
	p = &program{journal: journal{path: output.Name()}, grown: make(chan struct{}, 1), ended: make(chan struct{})}
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	command.Stdout, command.Stderr, command.ExtraFiles = output, &p.complaint, []*os.File{lock}
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("starting signal-cli: %w", err)
	}
	go proxy.serve(online, c.config, command.Process.Pid)
	go func() {
		_ = command.Wait()
		close(p.ended)
	}()
	responses, written := io.Pipe()
	go func() {
		follow(printed, p.ended, written, p.grown)
		_, _ = printed.Close(), written.Close()
	}()
	stream := jsonrpc2.NewPlainObjectStream(pipes{responses, input})
	p.rpc = jsonrpc2.NewConn(context.WithoutCancel(online), stream, nil, jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	p.stop = sync.OnceFunc(func() {
		if cutOff(); !p.isSubscribed.Load() {
			_ = os.Remove(p.journal.path)
		}
		_ = input.Close() // The keeper ends it, within a limit.
		<-p.ended
	})
	return p, nil
}

// command runs signal-cli outside any sandbox, so neither it nor its Java may come from a folder that one could write. It
// gets none of the environment, which may have other services' tokens.
func (c *client) command(online context.Context, journal string, properties, options []string) (*exec.Cmd, error) {
	home, err := store.Find()
	if err != nil {
		return nil, err
	}
	path, err := host.FindTrustedProgram(home, "signal-cli")
	if err != nil {
		return nil, &connection.CredentialError{Cause: err.Error(), Remedy: installAdvice}
	}
	args := slices.Concat([]string{"--config", c.dir}, options, []string{"jsonRpc", "--receive-mode", "manual", "--ignore-stories"})
	if !isScript(path) { // The native build reads no JAVA_OPTS.
		args = slices.Concat(properties, args)
	}
	command := exec.CommandContext(context.WithoutCancel(online), "/bin/sh", append([]string{"-c", keeper, "sh", journal, path}, args...)...)
	command.Dir, command.SysProcAttr, command.WaitDelay = c.dir, child.OwnSession(), time.Second
	command.Env = []string{"HOME=" + c.dir, "LANG=C.UTF-8", "PATH=" + host.TrustedSearchPath(home), "JAVA_OPTS=" + strings.Join(properties, " ")}
	if java := os.Getenv("JAVA_HOME"); filepath.IsAbs(java) && host.SandboxWritableFolder(home, filepath.Join(java, "bin", "java")) == "" {
		command.Env = append(command.Env, "JAVA_HOME="+java)
	}
	return command, nil
}

func isScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 2))
	return string(start) == "#!"
}

func (p *program) checkVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*wire.Timeout)
	defer cancel()
	var reply struct {
		Version string `json:"version"`
	}
	if err := call(ctx, p, "version", nil, &reply); err != nil {
		return err
	}
	version := make([]int, 3)
	_, _ = fmt.Sscanf(reply.Version, "%d.%d.%d", &version[0], &version[1], &version[2])
	if slices.Compare(version, []int{0, 13, 22}) < 0 {
		return &connection.CredentialError{Cause: fmt.Sprintf("signal-cli %q would bypass lnk's proxy", reply.Version), Remedy: installAdvice}
	}
	return nil
}

func (p *program) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// failure says why the program has ended.
func (p *program) failure() error {
	complaint := strings.TrimSpace(string(p.complaint))
	if strings.Contains(complaint, "is not registered") || strings.Contains(complaint, "Authorization failed") {
		return &connection.CredentialError{
			Cause: "this machine is not a linked device of the Signal account", Remedy: "Disconnect Signal, connect it again, and scan the code with the agent's phone.",
		}
	}
	return wire.Redact(fmt.Errorf("signal-cli has ended: %s", complaint))
}

func call[Reply any](ctx context.Context, p *program, method string, params map[string]string, reply *Reply) error {
	if params == nil {
		params = map[string]string{}
	}
	err := p.rpc.Call(ctx, method, params, reply)
	if refusal, ok := errors.AsType[*jsonrpc2.Error](err); ok {
		return explain(refusal)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	p.stop() // It has ended, or no longer speaks JSON-RPC.
	return p.failure()
}

// The codes of signal-cli's own errors.
const (
	userError         = -1
	untrustedKeyError = -4
	rateLimitError    = -5
)

// explain turns an error of signal-cli into one of package connection.
func explain(refusal *jsonrpc2.Error) error {
	var data struct {
		Response struct {
			Results []struct {
				Type       string `json:"type"`
				RetryAfter int    `json:"retryAfterSeconds"`
			} `json:"results"`
		} `json:"response"`
	}
	if refusal.Data != nil {
		_ = json.Unmarshal(*refusal.Data, &data)
	}
	failure := errors.New("signal-cli: " + refusal.Message)
	for _, result := range data.Response.Results {
		switch {
		case result.RetryAfter > 0:
			return wire.RateLimit(time.Duration(result.RetryAfter) * time.Second)
		case result.Type == "RATE_LIMIT_FAILURE":
			return wire.RateLimit(time.Minute)
		case result.Type == "NETWORK_FAILURE":
			return wire.Redact(failure)
		}
	}
	switch refusal.Code {
	case rateLimitError:
		return wire.RateLimit(time.Minute)
	case userError, untrustedKeyError, jsonrpc2.CodeInvalidParams:
		failure = wire.Rejected(failure.Error())
	}
	return wire.Redact(failure)
}

type pipes struct {
	*io.PipeReader
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.PipeReader.Close(), p.WriteCloser.Close()) }

// tail keeps the last bytes that are written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-300):]
	return len(data), nil
}
