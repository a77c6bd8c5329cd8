package traffic

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

// other returns another process of the same recording.
func (g *guest) other(log uint32) *guest {
	return &guest{Process: g.tracker.Process(log), t: g.t, now: g.now, emitted: g.emitted}
}

func TestACallThatIsPassedOnIsListedOnce(t *testing.T) {
	watchdog, id := newGuest(t), uuid.Must(uuid.NewV7())
	watchdog.tracker.config.TrustIDs = true
	request := "GET /a HTTP/1.1\r\nX-Reprise-Invocation: " + id.String() + "\r\n\r\n"
	watchdog.accept(3, get("/probe"))
	watchdog.write(3, ok)
	watchdog.accept(4, request)
	handler := watchdog.other(2)
	handler.accept(3, request)
	handler.write(3, ok)
	watchdog.now = handler.now
	watchdog.write(4, ok)
	handler.wait(holdFor)
	if calls := watchdog.calls(); len(calls) != 1 || calls[0].ID != id || calls[0].Log != 2 || calls[0].Timeline[0].Kind != recording.MomentRelay {
		t.Errorf("%+v", calls)
	}
}

func TestAnIDIsNotTakenOnAStrangersWord(t *testing.T) {
	g, id := newGuest(t), uuid.Must(uuid.NewV7())
	g.accept(3, "GET /a HTTP/1.1\r\nX-Reprise-Invocation: "+id.String()+"\r\n\r\n")
	g.write(3, ok)
	if calls := g.expect("GET /a 200 ok"); calls[0].ID == id {
		t.Error("a caller has chosen the id")
	}
}

func TestHowACommandEnds(t *testing.T) {
	for want, end := range map[string]func(*guest){
		"200 ok":    func(g *guest) { g.Ended(g.next(), recording.Exited, 0) },
		"500 error": func(g *guest) { g.Ended(g.next(), recording.Exited, 2) },
		"0 crash":   func(g *guest) { g.Ended(g.next(), recording.Killed, 11) },
		"0 killed":  func(g *guest) { g.wait(time.Second); g.Starved(); g.Ended(g.next(), recording.Killed, 9) },
		"0 timeout": func(g *guest) { g.wait(time.Second); g.Ended(g.next(), recording.Killed, 9) },
	} {
		g := newGuest(t)
		g.tracker.config.Timeout = time.Second
		g.Commanded(g.next(), []string{"Http_Method=POST", "Http_Path=/a b", "Http_Query=c", "Http_X_Call_Id=own"}, recording.StreamReply)
		g.read(stdin, "body")
		g.Printed(g.next(), recording.StreamReply, 5, []byte("reply"))
		g.Executed(g.next(), "another program")
		end(g)
		if c := g.expect("POST /a%20b?c " + want)[0]; c.CallID != "own" || c.Request.Size != 4 || c.Response.Size != 5 {
			t.Errorf("%+v", c)
		}
	}
}

func FuzzVariables(f *testing.F) {
	f.Add("Http_Method=GET\x00Http_Path=/\r\n\x00Http_A_B=c\r\nd: e")
	f.Fuzz(func(t *testing.T, text string) {
		variables := strings.Split(text, "\x00")
		written := new(head).parseVariables(variables)
		if lines := bytes.Count(written, []byte("\n")); lines > len(variables)+2 || !bytes.HasSuffix(written, []byte("\r\n\r\n")) {
			t.Errorf("the head is %q", written)
		}
	})
}
