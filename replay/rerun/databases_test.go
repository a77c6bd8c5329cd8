//go:build linux && amd64

package rerun

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

const password = "correct-horse"

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, l.Close())
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

// await runs a command until it succeeds, and returns its output.
func await(t *testing.T, c e2etest.Command) string {
	t.Helper()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if result := c.Run(t); result.Status == 0 {
			return result.Stdout
		} else if time.Since(began) > time.Minute {
			t.Fatal(result)
		}
	}
}

// startRedis returns its port, and a function that runs a command.
func startRedis(t *testing.T) (port string, ask func(...string) string) {
	// Debian's one program for this is a server under any other name, and its package starts no service.
	program := filepath.Join(e2etest.Dir(t), "redis-server")
	must(t, os.Symlink(e2etest.Need(t, "redis-check-rdb"), program))
	port = freePort(t)
	e2etest.Command{Args: []string{program, "--bind", "127.0.0.1", "--port", port, "--requirepass", password, "--save", ""}, Timeout: patience}.Start(t)
	return port, func(words ...string) string {
		return await(t, e2etest.Cmd(append([]string{"redis-cli", "-e", "-h", "127.0.0.1", "-p", port, "--no-auth-warning", "-a", password, "-n", "2"}, words...)...))
	}
}

// startPostgres returns the URL of a server that takes only TLS and SCRAM, and a function that runs SQL.
func startPostgres(t *testing.T) (url string, ask func(string) string) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		e2etest.Lacks(t, "PostgreSQL")
	}
	bin, dir, port := filepath.Dir(found[0]), e2etest.Dir(t), freePort(t)
	as := func(args ...string) e2etest.Command {
		return e2etest.Command{Args: args, Dir: dir, AsNobody: os.Geteuid() == 0, Timeout: patience}
	}
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	for name, content := range map[string][]byte{
		"password": []byte(password), "key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"certificate": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		if os.Geteuid() == 0 {
			must(t, os.Chown(filepath.Join(dir, name), e2etest.Nobody, e2etest.Nobody))
			must(t, os.Chown(dir, e2etest.Nobody, e2etest.Nobody))
		}
	}
	if result := as(bin+"/initdb", "-D", "data", "-U", "shop", "--auth=scram-sha-256", "--pwfile=password", "--no-sync", "-E", "UTF8", "--locale=C").Run(t); result.Status != 0 {
		t.Fatal(result)
	}
	server := as(bin+"/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-l",
		"-c", "ssl_cert_file="+dir+"/certificate", "-c", "ssl_key_file="+dir+"/key").Start(t)
	t.Cleanup(func() { // its children have sessions of their own
		server.Signal(syscall.SIGINT)
		server.Wait()
	})
	url = fmt.Sprintf("postgresql://shop:%s@127.0.0.1:%s/postgres?sslmode=require", password, port)
	return url, func(sql string) string { return await(t, e2etest.Cmd(bin+"/psql", "-X", "-At", url, "-c", sql)) }
}

func TestRedisAndPostgreSQL(t *testing.T) {
	t.Parallel()
	const fault, fix = "balance) % 4", "balance) % 4 % 3"
	port, redis := startRedis(t)
	url, sql := startPostgres(t)
	sql("CREATE TABLE accounts (name text, balance int); CREATE TABLE fees (name text, fee int, note text); INSERT INTO accounts VALUES ('ada', 100000)")
	for _, driver := range []string{"psycopg2", "psycopg", "asyncpg"} {
		t.Run(driver, func(t *testing.T) {
			redis("SET", "tiers", "[1, 2, 3]")
			s := newSite(t, "REDIS_PORT="+port, "REDIS_PASSWORD="+password, "DATABASE_URL="+url)
			ledger := s.record("--keyframe-spacing", "10ms", "--", e2etest.Python, "ledger.py", driver)
			var failed, passed string
			for i := 0; i < 30 || failed == "" || passed == ""; i++ { // so that statements are prepared long before
				if status, answer := ledger.call(callID(i), "/ada", ""); status == http.StatusOK && i > 20 {
					passed = callID(i)
				} else if status == 0 || i > 200 {
					t.Fatal(answer, ledger.process.Stderr())
				} else if i > 20 {
					failed = callID(i)
				}
			}
			ledger.stop()
			redis("SET", "tiers", "[]")
			held := func() string {
				return sql("SELECT balance, (SELECT count(*) FROM fees) FROM accounts") + redis("MGET", "visits", "fee:ada")
			}
			before := held()

			try := func(status int, pairs ...string) results {
				return s.rerun(status, failed, passed, "--history", "0", "--", e2etest.Python, s.patched("ledger.py", pairs...), driver)
			}
			old, good, bad := try(1), try(0, fault, fix), try(1, fault, fix, `VALUES (%s, %s, %s)", name, fee,`, `VALUES (%s, %s, %s)", name, -fee,`)
			old.want(t, failed, StillFailing)
			old.want(t, passed, Same, "INCRBY visits 1", "UPDATE accounts")
			good.want(t, failed, Fixed, "INSERT INTO fees")
			good.want(t, passed, Same)
			bad.want(t, passed, Changed, `"in": "INSERT INTO fees`)
			try(2, `cache.get("tiers")`, `cache.get("other")`).want(t, passed, Unanswered, "GET other")
			try(2, "SELECT balance", "SELECT balance + 1").want(t, passed, Unanswered, "SELECT balance + 1")
			if driver != "asyncpg" {
				try(1, fault, fix, "None)\n    commit()", "None)").want(t, passed, Changed, `"in": "COMMIT"`)
			}
			if after := held(); after != before {
				t.Errorf("the servers had %q, and have %q", before, after)
			}

			shown := s.run("show", passed)
			for _, statement := range []string{"GET tiers", "SELECT balance FROM accounts WHERE name =", "INSERT INTO fees", "SET fee:ada"} {
				if !strings.Contains(shown, statement) {
					t.Errorf("%q is not shown in\n%s", statement, shown)
				}
			}
			if first := s.run("show", callID(0), "--json"); strings.Contains(first+shown, password) {
				t.Errorf("the password is shown in\n%s", first)
			}
		})
	}
}
