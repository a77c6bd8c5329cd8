package e2eplatform

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/compare"
)

// storyOf returns what the calls of a chain did to a counter, and then each update that was lost.
func storyOf(c compare.Chain) string {
	tell := func(a compare.Access) string {
		i := slices.IndexFunc(c.Calls, func(m compare.Member) bool { return m.ID == a.Call })
		return fmt.Sprint(c.Calls[i].Function, " ", a.Verb, " ", a.Text)
	}
	var steps []string
	for _, a := range c.Accesses {
		if strings.HasSuffix(a.Object, "/count") {
			steps = append(steps, tell(a))
		}
	}
	for _, l := range c.Lost {
		steps = append(steps, fmt.Sprintf("(%s) is lost from (%s) to (%s)", tell(c.Accesses[l.Lost]), tell(c.Accesses[l.Read]), tell(c.Accesses[l.Overwrite])))
	}
	return strings.Join(steps, "; ")
}

func TestALostUpdateIsShown(t *testing.T) {
	p := up(t, "--verify-every", "1s")
	image := p.build("counter", "first")
	for _, name := range []string{"bank", "deposit", "interest"} {
		p.deploy(name, image, nil)
	}
	raced, calm := p.call("bank/both?round=1").want(200, "101").invocation(), p.call("bank/apart?round=2").want(200, "120").invocation()
	eventually(t, "all six calls have ended", func() bool {
		listed := p.reprise("ls", "--json")
		return strings.Count(listed, `"outcome":"ok"`) == 6
	})

	// The client has neither the store nor its keys.
	client := e2etest.Command{Env: []string{"REPRISE_HOME=" + filepath.Join(e2etest.Dir(t), "home")}, Stdin: strings.NewReader(p.secret), Timeout: 5 * patience}
	remotely := func(args ...string) string { return succeeded(t, client.Reprise(t, args...).Run(t)) }
	remotely("login", p.Gateway, "--password-stdin")
	chain := decode[compare.Chain](t, remotely("replay", raced, "--tree", "--json"))
	const lost = "bank write 100; interest read 100; deposit read 100; deposit write 110; interest write 101; bank read 101; " +
		"(deposit write 110) is lost from (interest read 100) to (interest write 101)"
	if got := storyOf(chain); got != lost || len(chain.Calls) != 3 || chain.Calls[1].Depth != 1 || chain.Calls[2].Depth != 1 {
		t.Errorf("the story is %s\n%s", got, chain.Text())
	}
	wantTexts(t, remotely("replay", chain.Calls[2].ID.String(), "--tree"), "#1 bank", "replayed exactly", "110  <- lost", "LOST UPDATE of s3://openfaas-fn/1/count")
	wantTexts(t, remotely("replay", calm, "--tree"), "No update was lost")
	wantTexts(t, remotely("diff", raced, calm), "query round", "write s3://openfaas-fn/1/count", "handler.py")

	// Two calls that have no parent in common race in the same way.
	done := make(chan response)
	go func() { done <- p.call("deposit/quick?round=2") }()
	slow := p.call("interest/slow?round=2").want(200).invocation()
	p.ended(slow)
	p.ended((<-done).want(200).invocation())
	wantTexts(t, remotely("replay", slow, "--tree"), "#2 deposit", "not in the tree", "130  <- lost", "121")

	eventually(t, "a sample has been replayed", func() bool {
		return strings.Contains(p.do("GET", "/metrics", nil).body, `reprise_verify_exact_ratio{namespace="openfaas-fn"} 1`+"\n")
	})
	wantTexts(t, remotely("verify", "--replay", "--function", "bank"), "exact: 2 of 2")
}
