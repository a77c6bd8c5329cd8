package e2eplatform

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestCallsShareTheImagesSmallFilesAndNoOthers(t *testing.T) {
	const copies = 8
	random := func() (text string) { // of about 100 KB, which pack to 60
		for range 4000 {
			text += rand.Text()
		}
		return text
	}
	p, dir := up(t), e2etest.Dir(t)
	must(t, os.WriteFile(filepath.Join(dir, "model"), []byte(random()), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "handler.py"), []byte(`import zlib
def handle(event, context):
    if event.body:
        open("/tmp/left", "wb").write(event.body)
    return str(zlib.crc32(open(event.path, "rb").read()))
`), 0o644))
	p.reprise("build", dir, "--name", "reader")
	p.do("POST", "/system/secrets", object{"name": "key", "value": random()}).want(201)
	p.deploy("f", "reader", with(with(annotated("granularity", "function"), "envProcess", "python3 /home/app/index.py"), "secrets", []string{"key"}))
	p.do("POST", "/function/f/tmp/left", random()).want(200)

	perCall := func(path string) int64 {
		first := p.call("f" + path).want(200)
		p.ended(p.call("f" + path).invocation())
		last := p.call("f" + path)
		p.ended(last.invocation())
		before := sizeBelow(t, filepath.Join(p.home, "store"))
		for range copies {
			last = p.call("f"+path).want(200, strings.TrimSpace(first.body))
		}
		p.ended(last.invocation())
		grown := sizeBelow(t, filepath.Join(p.home, "store")) - before
		p.reprise("erase", first.invocation())
		p.replays(last)
		return grown / copies
	}
	shared := perCall("/home/app/function/model")
	if shared > 50_000 {
		t.Errorf("a call that reads only the image stores %d bytes", shared)
	}
	for _, path := range []string{"/var/openfaas/secrets/key", "/tmp/left"} {
		if own := perCall(path); own < shared+50_000 {
			t.Errorf("a call that reads %s stores %d bytes, and so no copy of its own", path, own)
		}
	}
}
