package tools

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/secret"
	"github.com/lnk-sandbox/lnk/internal/sibling"
	"github.com/lnk-sandbox/lnk/internal/state"
)

// Job is what lnk-tools reads on its standard input. It prints its URL, and serves until that input ends.
type Job struct {
	Command, Env []string
	Dir          string
	// Stderr is the file that gets the start of the server's own.
	Stderr   string
	Token    string
	Patience time.Duration
}

// Server is a tool with its credentials, for one sandbox.
type Server struct {
	Tool
	credentials http.Header
	transport   *http.Transport
	job         Job
	reading     chan struct{}

	mu     sync.Mutex
	bridge *bridge
	closed bool
}

// Open readies a registered tool, and starts nothing.
func Open(home state.Home, name string) (*Server, error) {
	t, err := Load(home, name)
	if err != nil {
		return nil, err
	}
	s := &Server{
		Tool: t, credentials: http.Header{}, reading: make(chan struct{}, maxReading),
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 2 * time.Second},
	}
	if t.URL == "" {
		return s, s.prepareCommand(home)
	}
	for header, name := range t.Headers {
		value, err := s.secret(home, name)
		if err != nil {
			return nil, err
		}
		s.credentials.Set(header, value)
	}
	if t.Bearer != "" {
		token, err := s.secret(home, t.Bearer)
		s.credentials.Set("Authorization", "Bearer "+token)
		return s, err
	}
	return s, nil
}

func (s *Server) secret(home state.Home, name string) (string, error) {
	value, found, err := secret.Lookup(home, name)
	if err == nil && !found {
		err = fault.New(fault.MissingSecret, "the tool %s needs %s, which has no value", s.Name, name).
			Fix("set it in lnk's environment, or store it with `lnk secret set %s`", name)
	}
	return value, err
}

// Program returns the path of a command's program. It refuses a program or a
// script that a sandbox could have written, since it would run outside.
func (t Tool) Program(home state.Home) (program string, err error) {
	if program = t.Command[0]; filepath.IsAbs(program) {
		program, err = exec.LookPath(program)
	} else {
		program, err = host.OutsideProgram(home, program)
	}
	if err != nil {
		return "", fault.New(fault.InvalidSpec, "the tool %s: %w", t.Name, err).Fix("install it, or name it by its whole path")
	}
	scripts := []string{".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".sh", ".jar"}
	for i, word := range append([]string{program}, t.Command[1:]...) {
		if filepath.IsAbs(word) && (i == 0 || slices.Contains(scripts, filepath.Ext(word))) && host.MayBePlanted(home, word) {
			return "", fault.New(fault.Refused, "the tool %s runs %s outside the sandbox, and that lies in a folder which sandboxes write", t.Name, word).
				Fix("install it elsewhere, and add the tool again")
		}
	}
	return program, nil
}

// prepareCommand starts the command in the home, since npx and its kind take programs and settings from a project.
func (s *Server) prepareCommand(home state.Home) error {
	program, err := s.Program(home)
	if err != nil {
		return err
	}
	s.job = Job{
		Command: append([]string{program}, s.Command[1:]...), Dir: string(home), Token: rand.Text(), Patience: s.patience(),
		Stderr: home.State("tools", s.Name+".stderr"),
		Env:    []string{"PATH=" + strings.Join(host.OutsidePath(home), string(os.PathListSeparator))},
	}
	const passed = "HOME USER LOGNAME LANG TZ TMPDIR HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy"
	for _, name := range append(strings.Fields(passed), host.CAVariables()...) {
		if value, ok := os.LookupEnv(name); ok {
			s.job.Env = append(s.job.Env, name+"="+value)
		}
	}
	for _, name := range s.Env {
		value, err := s.secret(home, name)
		if err != nil {
			return err
		}
		s.job.Env = append(s.job.Env, name+"="+value)
	}
	s.credentials.Set("Authorization", "Bearer "+s.job.Token)
	_, err = sibling.Tools.Path()
	return err
}

func (s *Server) endpoint() (url string, credentials http.Header, err error) {
	if s.URL != "" {
		return s.URL, s.credentials, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", nil, errors.New("the sandbox has ended")
	}
	if s.bridge == nil || s.bridge.hasEnded() {
		if s.bridge, err = startBridge(s.job); err != nil {
			return "", nil, err
		}
	}
	return s.bridge.url, s.credentials, nil
}

// Close returns once nothing of the server runs.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.transport.CloseIdleConnections()
	if s.bridge != nil {
		_ = s.bridge.input.Close()
		<-s.bridge.ended
	}
}

// bridge is a running lnk-tools.
type bridge struct {
	url   string
	input io.Closer
	ended chan struct{}
}

func (b *bridge) hasEnded() bool {
	select {
	case <-b.ended:
		return true
	default:
		return false
	}
}

func startBridge(job Job) (*bridge, error) {
	path, err := sibling.Tools.Path()
	if err != nil {
		return nil, err
	}
	command := exec.Command(path)
	command.Env, command.Dir = []string{sibling.Env()}, "/"
	input, inErr := command.StdinPipe()
	output, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		return nil, err
	}
	_ = json.NewEncoder(input).Encode(job) // a bridge that has failed says why
	line, _ := bufio.NewReader(output).ReadString('\n')
	b := &bridge{url: strings.TrimSpace(line), input: input, ended: make(chan struct{})}
	go func() {
		_ = command.Wait()
		close(b.ended)
	}()
	if !strings.HasPrefix(b.url, "http://") {
		return nil, fmt.Errorf("%s did not start: %s", sibling.Tools, b.url)
	}
	return b, nil
}
