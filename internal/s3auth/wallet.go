package s3auth

import (
	"cmp"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	secretsFolder = "/var/openfaas/secrets"

	maxSecretFile = 32 << 10
	maxSecret     = 256
	maxCandidates = 4096
	maxRecognised = 8
	// rereadAfter lets a secret that was rotated in its file be found.
	rereadAfter = time.Second
)

// A Wallet knows where one function keeps its secrets: in its variables, in small files that they
// name, in its shared AWS files, and in OpenFaaS's folder. It never asks a service for any, and leaves
// Reprise's own variables out. It is safe for concurrent use.
type Wallet struct {
	environ map[string]string
	folder  string
	locate  Locator

	mu         sync.Mutex
	candidates []string
	read       time.Time
	recognised []Credentials // the latest first
}

// A Locator finds a file of a function that sees other files than this process does. The path that it
// returns lasts until release is called.
type Locator func(path string) (here string, release func(), err error)

// NewWallet returns the Wallet of a function with this environment, and the files of this process.
func NewWallet(environ []string) *Wallet { return NewWalletAt(environ, nil) }

// NewWalletAt is like NewWallet, but finds files through locate unless that is nil.
func NewWalletAt(environ []string, locate Locator) *Wallet {
	if locate == nil {
		locate = func(path string) (string, func(), error) { return path, func() {}, nil }
	}
	w := &Wallet{environ: map[string]string{}, folder: secretsFolder, locate: locate}
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); !strings.HasPrefix(name, "REPRISE_") {
			w.environ[name] = value
		}
	}
	return w
}

// Signer returns the credentials that made a signature, if they are the function's.
func (w *Wallet) Signer(s *Signature) (Credentials, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := Credentials{AccessKey: s.AccessKey, SessionToken: s.SessionToken}
	for i, known := range w.recognised {
		if known.AccessKey == s.AccessKey && s.MadeWith(known.SecretKey) {
			w.recognised[i].SessionToken = s.SessionToken
			return w.recognised[i], true
		}
	}
	if time.Since(w.read) > rereadAfter {
		w.candidates, w.read = w.gather(), time.Now()
	}
	i := slices.IndexFunc(w.candidates, s.MadeWith)
	if i < 0 {
		return Credentials{}, false
	}
	c.SecretKey = w.candidates[i]
	w.recognised = slices.Insert(w.recognised[:min(len(w.recognised), maxRecognised-1)], 0, c)
	return c, true
}

// Usual returns the credentials with which the function has last begun to sign, or else those that an
// SDK would take from its variables or its shared file.
func (w *Wallet) Usual() (Credentials, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.recognised) > 0 {
		return w.recognised[0], true
	}
	env, profile := w.environ, section(w.readSmall(w.sharedFile()), cmp.Or(w.environ["AWS_PROFILE"], "default"))
	for _, c := range []Credentials{
		{env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"], env["AWS_SESSION_TOKEN"]},
		{env["MINIO_ACCESS_KEY"], env["MINIO_SECRET_KEY"], ""},
		{env["MINIO_ROOT_USER"], env["MINIO_ROOT_PASSWORD"], ""},
		{profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]},
	} {
		if c.AccessKey != "" && c.SecretKey != "" {
			return c, true
		}
	}
	return Credentials{}, false
}

// Region returns the one that the function's variables name, or S3's default.
func (w *Wallet) Region() string {
	return cmp.Or(w.environ["AWS_REGION"], w.environ["AWS_DEFAULT_REGION"], "us-east-1")
}

func (w *Wallet) sharedFile() string {
	return cmp.Or(w.environ["AWS_SHARED_CREDENTIALS_FILE"], w.inHome("credentials"))
}

func (w *Wallet) inHome(name string) string {
	if w.environ["HOME"] == "" {
		return ""
	}
	return filepath.Join(w.environ["HOME"], ".aws", name)
}

// gather returns all that might be a secret key. If there is too much, the likelier places win.
func (w *Wallet) gather() []string {
	var candidates []string
	seen := map[string]bool{"": true}
	add := func(words ...string) {
		for _, word := range words {
			if !seen[word] && len(word) <= maxSecret && len(candidates) < maxCandidates {
				seen[word], candidates = true, append(candidates, word)
			}
		}
	}
	for _, value := range w.environ {
		add(value)
	}
	add(words(w.readSmall(w.sharedFile()))...)
	add(words(w.readSmall(w.inHome("config")))...)
	for _, entry := range w.secretFiles() {
		add(words(w.readSmall(filepath.Join(w.folder, entry.Name())))...)
	}
	for _, value := range w.environ {
		add(words(value)...)
		add(words(w.readSmall(value))...)
	}
	return candidates
}

// words returns the text itself, and what may be values in it if it is INI, JSON, YAML or a URL.
func words(text string) []string {
	words := []string{strings.TrimSpace(text)}
	if u, err := url.Parse(words[0]); err == nil {
		password, _ := u.User.Password()
		words = append(words, password)
	}
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"',;", r) }) {
		words = append(words, field, field[strings.IndexAny(field, "=:")+1:])
	}
	return words
}

// section returns the settings of one section of an INI file.
func section(text, name string) map[string]string {
	settings, inside := map[string]string{}, false
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			inside = line == "["+name+"]"
		} else if key, value, ok := strings.Cut(line, "="); ok && inside {
			settings[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return settings
}

func (w *Wallet) secretFiles() []os.DirEntry {
	folder, release, err := w.locate(w.folder)
	if err != nil {
		return nil
	}
	defer release()
	entries, _ := os.ReadDir(folder)
	return entries[:min(len(entries), maxCandidates)]
}

// readSmall returns the content of a small regular file, or nothing. It opens no pipe or device, nor
// what is in /proc: reading those may wait, or take what was meant for the function.
func (w *Wallet) readSmall(path string) string {
	path, release, err := w.locate(path)
	if err != nil {
		return ""
	}
	defer release()
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxSecretFile {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, maxSecretFile))
	return string(content)
}
