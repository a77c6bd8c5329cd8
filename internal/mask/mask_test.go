package mask

import (
	"slices"
	"strings"
	"testing"
)

// In each of these, what is between « and » must be masked, and nothing else.
var texts = []string{
	"GET / HTTP/1.1\r\nAuthorization: Bearer «a b»\r\nCookie: «a=1; b=2»\r\nX-API-Key: «k»\r\nHost: h\r\n",
	`{"user": "ann", "password": "«a \" b»", "accessToken":«12», "secrets": {«"a": ["}"]»}, "n": 1}`,
	`{"body": "{\"client_secret\":\"«s»\",\"n\":1}"}`,
	`{'Authorization': 'Basic «dTpw»', 'db_pass': b'«x»'} :token => "«t»"`,
	"user=ann&user[password]=«p%20»&password2=«q»&page=2",
	"level=info STRIPE_KEY=«k» SECRET_KEY_BASE=«b» msg=done",
	"<SecretAccessKey>«s»</SecretAccessKey><Key>a/b</Key>",
	`run --api-token «t» --verbose, or ["run", "--password", "«p»"]`,
	"postgres://ann:«p@ss»@db/x and https://«tok»@git.example/x and ssh://git@host",
	"sent with bearer «abcdefgh12» and «eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln» as «AKIAIOSFODNN7EXAMPLE»",
	"-----BEGIN RSA PRIVATE KEY-----«\nabc\n»-----END RSA PRIVATE KEY-----",
	"Content-Disposition: form-data; name=\"password\"\r\n\r\n«p q»\r\n--b",
	`{"password": "«cut off»`,
	`{"key": "a/b", "max_tokens": 5, "token_type": "x", "token": null, "cacheKey": "c", "author": "ann", "passed": 3}`,
	"KeyError: 'token' at 12:30:01 in PWD=/srv, Idempotency-Key: 1, PASSWORD_FILE=/run/p, mail ann@example.com",
}

var targets = []string{
	"/b/k?X-Amz-Credential=«a%2Fb»&X-Amz-Expires=60&X-Amz-Security-Token=«t»&X-Amz-Signature=«f0»",
	"/b/k?AWSAccessKeyId=«a»&Signature=«s%3D»&sig=«s»",
	"/maps?key=«0123456789abcdef»&q=x&user%5Bpassword%5D=«p»",
	"/kv?key=colour&code=404&token=",
	"GET http://ann:«p»@h/cb?code=«0123456789abcdef» HTTP/1.1",
}

func unmark(marked string) (text, masked string) {
	for i, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
		if text += part; i%2 == 1 {
			part = Mark
		}
		masked += part
	}
	return text, masked
}

func check(t *testing.T, mask func(string) string, cases ...string) {
	t.Helper()
	for _, marked := range cases {
		if text, want := unmark(marked); mask(text) != want {
			t.Errorf("got  %q\nwant %q", mask(text), want)
		}
	}
}

func TestText(t *testing.T)   { check(t, Text, texts...) }
func TestTarget(t *testing.T) { check(t, Target, targets...) }

func TestKnownValues(t *testing.T) {
	m := New(`p"w d/1`, "short")
	m.Learn("GET /?token=a%2Bbcdefg HTTP/1.1\r\nAuthorization: Basic YW5uOmh1bnRlcjI=\r\nCookie: theme=yellow; sid=abc123\r\n")
	check(t, m.Text, `«p"w d/1» «p\"w d/1» «p%22w+d%2F1» short`, "«a+bcdefg» «YW5uOmh1bnRlcjI=» ann «hunter2» yellow «abc123»")

	for i := range 2 * maxLearned {
		m.Learn("token=" + strings.Repeat("x", minValue+i))
	}
	check(t, m.Text, `«p"w d/1» hunter2`)
}

func TestCover(t *testing.T) {
	data := []byte("\xff token=abc and the start of swordf")
	if New("swordfish").Cover(data); string(data) != "\xff token=*** and the start of ******" {
		t.Errorf("%q", data)
	}
}

func TestHeader(t *testing.T) {
	for _, c := range [][3]string{
		{"authorization", "Bearer a", "Bearer ***"}, {"Set-Cookie", "a=b; Path=/", "***"}, {"X-Auth-Token", "a b", "***"},
		{"Location", "/a?token=b&c=d", "/a?token=***&c=d"}, {"Sec-WebSocket-Key", "a", "a"},
	} {
		if got := New().Header(c[0], c[1]); got != c[2] {
			t.Errorf("%s: got %q, want %q", c[0], got, c[2])
		}
	}
}

func TestSecrets(t *testing.T) {
	got := Secrets([]string{
		"PATH=/usr/bin", "PWD=/srv/app", "OLDPWD=/srv/app", "SSH_AUTH_SOCK=/run/agent", "AWS_SECRET_ACCESS_KEY=secret one",
		"DATABASE_URL=postgres://ann:secret2@db/x", "PGPASSWORD=secret3", "TOKEN=1", "odd",
	})
	if want := []string{"secret one", "secret2", "secret3"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzMasker(f *testing.F) {
	for _, marked := range slices.Concat(texts, targets) {
		text, _ := unmark(marked)
		f.Add(text, text)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "swordfish"
		text, m := before+secret+after, New(secret)
		m.Learn(before)
		covered := []byte(text)
		m.Cover(covered)
		for _, masked := range []string{m.Text(text), m.Target(text), m.Header(before, text), string(covered)} {
			if strings.Contains(masked, secret) {
				t.Fatalf("%q", masked)
			}
		}
		if none := (*Masker)(nil); none.Text(text) != text || none.Target(text) != text || none.Header(before, text) != text {
			t.Fatal("the nil Masker changed a text")
		}
	})
}
