package imagebuild

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxManifest bounds a requirements.txt or package.json.
const maxManifest = 8 << 20

// output runs a tool. If that fails, the error is in the tool's own words.
func output(cmd *exec.Cmd) ([]byte, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	result, err := cmd.Output()
	if text := strings.TrimSpace(complaint.String()); err != nil && text != "" {
		return nil, errors.New(text)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(cmd.Path), err)
	}
	return result, nil
}

// readManifest reads UTF-8, or UTF-16 with a byte order mark, which is what PowerShell's > writes.
func readManifest(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxManifest+1))
	if len(text) > maxManifest {
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxManifest>>20)
	}
	return string(text), err
}

// ShellWord quotes a word of a command that the user is to type.
func ShellWord(word string) string {
	if strings.ContainsAny(word, " \t\n'\"\\$`&|;<>()*?[]{}#~!") {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}
