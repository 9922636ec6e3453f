// Command kubelet stands in for the two endpoints of a kubelet that the API server relays: exec and logs.
//
// The streams are served by Kubernetes' own library. There are no containers, and nothing is run: the commands are the
// few that ExecInContainer knows. It listens on loopback, prints its address, and then prints each command that it gets.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/utils/exec"
)

// Every container's log has this many lines.
const logLines = 5000

type commands struct{}

func (commands) ExecInContainer(_ context.Context, _, _, _ string, words []string, stdin io.Reader,
	stdout, stderr io.WriteCloser, _ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration) error {
	fmt.Println("exec", words[0])
	argument := strings.Join(words[1:], "|")
	number, _ := strconv.Atoi(argument)
	switch words[0] {
	case "echo":
		_, err := io.WriteString(stdout, argument)
		return err
	case "cat":
		_, err := io.Copy(stdout, stdin)
		return err
	case "fail":
		_, _ = io.WriteString(stderr, "no")
		return exec.CodeExitError{Err: errors.New("failed"), Code: number}
	case "flood":
		_, err := io.CopyN(stdout, strings.NewReader(strings.Repeat("x", number)), int64(number))
		return err
	case "hang":
		time.Sleep(time.Hour)
		return nil
	}
	return fmt.Errorf("%q: executable file not found", words[0])
}

func serveExec(reply http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	if query.Get("command") == "unavailable" {
		fmt.Println("exec unavailable")
		http.Error(reply, "the runtime is down", http.StatusServiceUnavailable)
		return
	}
	streams := &remotecommand.Options{Stdin: query.Has("input"), Stdout: query.Has("output"), Stderr: query.Has("error")}
	remotecommand.ServeExec(reply, request, commands{}, "", "", "", query["command"], streams, time.Hour, time.Minute,
		remotecommand.SupportedStreamingProtocols)
}

// serveLog ignores limitBytes, so that a test sees the limit which the host applies itself.
func serveLog(reply http.ResponseWriter, request *http.Request) {
	tail, _ := strconv.Atoi(request.URL.Query().Get("tailLines"))
	for line := max(logLines-tail, 0) + 1; line <= logLines; line++ {
		fmt.Fprintln(reply, request.PathValue("container"), line)
	}
}

func main() {
	routes := http.NewServeMux()
	routes.HandleFunc("/exec/{namespace}/{pod}/{container}", serveExec)
	routes.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", serveLog)
	fmt.Println("listening on", httptest.NewTLSServer(routes).Listener.Addr())
	time.Sleep(time.Hour)
}
