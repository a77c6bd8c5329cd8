package faas

import (
	"strings"
	"testing"
	"time"
)

func TestDescribe(t *testing.T) {
	for _, c := range []struct {
		command, environ string
		want             Layout
	}{
		{"python watchdog.py", "PORT=9000 port=1", Layout{Kind: BareServer, Port: 9000}},
		{"fwatchdog", "fprocess=cat PORT=9000 exec_timeout=5", Layout{Kind: ForkingWatchdog, Port: 8080, HandlerVariable: "fprocess", Timeout: 5 * time.Second}},
		{"fwatchdog", "mode=static port=81", Layout{Kind: StaticWatchdog, Port: 81}},
		{
			"start", "mode=http fprocess=a function_process=b upstream_url=http://127.0.0.1:5000",
			Layout{Kind: ProxyWatchdog, Port: 8080, HandlerVariable: "function_process", HandlerPort: 5000},
		},
	} {
		if got := Describe(strings.Fields(c.command), strings.Fields(c.environ)); got != c.want {
			t.Errorf("%s with %s is %+v", c.command, c.environ, got)
		}
	}
}

func FuzzDescribe(f *testing.F) {
	f.Add("sh,-c,a && fwatchdog", "mode=http,fprocess=a,upstream_url=http://h:99999,port=0,exec_timeout=1m")
	f.Fuzz(func(t *testing.T, command, environ string) {
		l := Describe(strings.Split(command, ","), strings.Split(environ, ","))
		if l.Port < 1 || l.Port > 65535 || l.HandlerPort < 0 || l.HandlerPort > 65535 || l.Timeout < 0 || l.Allows(Dispatcher) != nil {
			t.Errorf("%+v", l)
		}
	})
}
