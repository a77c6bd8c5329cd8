package faas

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// DefaultPort is where an image listens, unless its environment says otherwise.
const DefaultPort = 8080

// A Kind is a way in which an image serves calls.
type Kind string

// The kinds, as messages name them.
const (
	BareServer      Kind = "a bare HTTP server"
	ProxyWatchdog   Kind = "of-watchdog in http mode"
	ForkingWatchdog Kind = "a watchdog that starts a process for each call"
	StaticWatchdog  Kind = "of-watchdog in static or inproc mode"
)

// A Layout is what a container's command and environment say about how it serves.
type Layout struct {
	Kind Kind
	Port int
	// HandlerVariable names the variable that has the watchdog's command: fprocess or function_process.
	HandlerVariable string
	// HandlerPort is where the child of a ProxyWatchdog listens, or 0 if that is not known.
	HandlerPort int
	// Timeout is the watchdog's exec_timeout, or 0 if that is not set.
	Timeout time.Duration

	inShellLine bool // the watchdog is started among other commands
}

// Describe works out a container's Layout.
func Describe(args, environ []string) Layout {
	l := Layout{Kind: BareServer}
	for _, name := range []string{"fprocess", "function_process"} { // the second wins, as in of-watchdog
		if Lookup(environ, name) != "" {
			l.HandlerVariable = name
		}
	}
	mode := Lookup(environ, "mode")
	switch {
	case l.HandlerVariable == "" && (mode == "" || !slices.ContainsFunc(args, IsWatchdog)):
	case mode == "static" || mode == "inproc":
		l.Kind = StaticWatchdog
	case mode == "http":
		l.Kind = ProxyWatchdog
	default:
		l.Kind = ForkingWatchdog
	}
	port := Lookup(environ, "port")
	if l.Kind == BareServer {
		port = cmp.Or(Lookup(environ, "PORT"), port)
	}
	l.Port = cmp.Or(parsePort(port), DefaultPort)
	if upstream, err := url.Parse(Upstream(environ)); err == nil && l.Kind == ProxyWatchdog && upstream.Host != "" {
		l.HandlerPort = parsePort(cmp.Or(upstream.Port(), "80"))
	}
	l.inShellLine = slices.ContainsFunc(args, func(word string) bool {
		return len(strings.Fields(word)) > 1 && slices.ContainsFunc(strings.Fields(word), IsWatchdog)
	})
	l.Timeout, _ = ParseTimeout(Lookup(environ, "exec_timeout"))
	return l
}

// parsePort returns 0 for what is none.
func parsePort(text string) int {
	if n, err := strconv.ParseUint(text, 10, 16); err == nil {
		return int(n)
	}
	return 0
}

// Upstream returns the URL to which of-watchdog passes calls in http mode.
func Upstream(environ []string) string {
	return cmp.Or(Lookup(environ, "http_upstream_url"), Lookup(environ, "upstream_url"))
}

// IsWatchdog goes by a program's name.
func IsWatchdog(program string) bool { return strings.Contains(path.Base(program), "watchdog") }

// Allows says why an image cannot be recorded at a granularity, if it cannot.
func (l Layout) Allows(g Granularity) error {
	var obstacle string
	switch {
	case g != Function || l.Kind == BareServer:
		return nil
	case l.Kind == StaticWatchdog || l.HandlerVariable == "":
		obstacle = "has no handler to start for each call"
	case l.Kind == ProxyWatchdog && l.HandlerPort == 0:
		obstacle = "has no upstream_url that says where its handler listens"
	case l.inShellLine:
		obstacle = "is started within a shell's command line, where the record dispatcher cannot take its place"
	default:
		return nil
	}
	return fmt.Errorf("granularity function does not suit this image: %s %s; choose dispatcher or sandbox", l.Kind, obstacle)
}

// ParseTimeout reads a time as the watchdogs do: whole seconds, or a number with a unit.
func ParseTimeout(text string) (time.Duration, error) {
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.40q is not a time such as 30 or 1m30s", text)
	}
	return d, nil
}

// Lookup returns a variable's last value in an environment, or "".
func Lookup(environ []string, name string) string {
	for _, variable := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
