//go:build linux && amd64

package rerun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/imagebuild"
	"github.com/reprise-faas/reprise/recorder"
	"github.com/reprise-faas/reprise/replay/rerun/internal/rootfs"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

var (
	// locating matches the variables that say where code lies, and so go with the code and not with the call.
	locating = regexp.MustCompile(`^(PATH|HOME|PWD|TMPDIR|VIRTUAL_ENV|LD_LIBRARY_PATH|NODE_PATH|PYTHON(PATH|HOME|USERBASE)|PYENV_\w+|GOROOT|fprocess)=`)
	// foreign matches those of this machine's that would send a function elsewhere, or are none of its business.
	foreign = regexp.MustCompile(`(?i)^(AWS_|REPRISE_|Http_|\w+_proxy=)`)
)

// code is where the changed program comes from.
type code struct {
	Options
	scratch string
	images  map[string]*rootfs.Image
}

func newCode(o Options) (_ *code, err error) {
	if o.Source != "" {
		if o.Source, err = filepath.Abs(o.Source); err == nil {
			o.Source, err = filepath.EvalSymlinks(o.Source)
		}
		if info, statErr := os.Stat(o.Source); err != nil || statErr != nil || !info.IsDir() {
			return nil, errors.New("--source takes a folder with the changed code, and there is none of that name")
		}
	}
	return &code{Options: o, images: map[string]*rootfs.Image{}}, nil
}

func (c *code) close() {
	if c.scratch != "" {
		_ = os.RemoveAll(c.scratch)
	}
}

func (c *code) scratchDir() (_ string, err error) {
	if c.scratch == "" {
		c.scratch, err = os.MkdirTemp("", "reprise-rerun-")
	}
	return c.scratch, err
}

// setting says how to run the code in place of a recorded process.
func (c *code) setting(ctx context.Context, p *script.Process, perCall bool) (s *script.Setting, err error) {
	m := &p.Manifest
	s = &script.Setting{Command: c.Command, Port: c.Port, Birthmark: p.Birthmark, Startup: p.Startup}
	s.Hostname, _ = os.Hostname()
	if name := faas.Lookup(p.Environ, "HOSTNAME"); name != "" && len(name) < 64 {
		s.Hostname = name
	}
	var image *rootfs.Image
	laid := c.Source != ""
	switch {
	case laid && c.Image == "" && m.Container && isGoHandler(c.Source):
		image, err = c.build(ctx)
		laid = false
	case c.Image != "":
		image, err = c.open(ctx, c.Image, "")
	case len(c.Command) > 0:
		s.Dir, err = os.Getwd()
		s.Environ = slices.Concat(without(os.Environ(), foreign), without(p.Environ, locating), only(os.Environ(), locating))
	case m.Container:
		image, err = c.recordedImage(ctx, m.Image)
	default:
		s.Command, s.Environ, s.Dir = m.Command, p.Environ, m.Directory
		if _, missing := os.Stat(s.Dir); missing != nil && !laid {
			err = fmt.Errorf("the call was recorded in %q, which is not here: name the code with -- COMMAND, --source or --image", s.Dir)
		}
	}
	if image != nil {
		s.Root, s.Dir = image.Root, cmp.Or(image.Config.WorkingDir, "/")
		recorded := p.Environ
		if !m.Container {
			recorded = without(recorded, locating)
		}
		s.Environ = slices.Concat(image.Config.Env, recorded, only(image.Config.Env, locating))
		s.Environ = append([]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/tmp"}, s.Environ...)
		if len(s.Command) == 0 {
			s.Command = commandOf(slices.Concat(image.Config.Entrypoint, image.Config.Cmd), s.Environ)
		}
	}
	if err == nil && laid {
		s.Folder = c.Source
		s.Over, err = c.placeOf(p.Sources)
	}
	if s.Environ = lastOfEach(append(s.Environ, c.Env...)); err == nil && len(s.Command) == 0 {
		err = errors.New("the image has no command: give one after --")
	}
	if !perCall {
		s.Environ = slices.DeleteFunc(s.Environ, func(v string) bool { return strings.HasPrefix(v, "Http_Method=") })
	}
	return s, err
}

// commandOf leaves out a watchdog. It was the handler that got the recorded request.
func commandOf(args, environ []string) []string {
	if layout := faas.Describe(args, environ); layout.Kind == faas.ProxyWatchdog || layout.Kind == faas.ForkingWatchdog {
		before := args[:max(slices.IndexFunc(args, faas.IsWatchdog), 0)] // an entry point that runs its arguments
		handler := slices.DeleteFunc(strings.Fields(faas.Lookup(environ, layout.HandlerVariable)), func(word string) bool {
			return word == recorder.Launcher
		})
		return slices.Concat(before, handler)
	}
	return args
}

func without(environ []string, pattern *regexp.Regexp) []string {
	return slices.DeleteFunc(slices.Clone(environ), pattern.MatchString)
}

func only(environ []string, pattern *regexp.Regexp) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(v string) bool { return !pattern.MatchString(v) })
}

func lastOfEach(environ []string) (kept []string) {
	met := map[string]bool{}
	for _, variable := range slices.Backward(environ) {
		if name, _, _ := strings.Cut(variable, "="); !met[name] {
			met[name], kept = true, append(kept, variable)
		}
	}
	slices.Reverse(kept)
	return kept
}

func (c *code) open(ctx context.Context, reference, digest string) (_ *rootfs.Image, err error) {
	if image := c.images[reference+digest]; image != nil {
		return image, nil
	}
	cache := rootfs.Cache{Home: c.Home, Dir: filepath.Join(c.Home, "unpacked")}
	if c.Home == "" || os.MkdirAll(cache.Dir, 0o700) != nil {
		cache.Dir, err = c.scratchDir()
	}
	if err == nil {
		cache.Dir, err = filepath.Abs(cache.Dir)
	}
	if err == nil {
		cache.Dir, err = filepath.EvalSymlinks(cache.Dir)
	}
	if err != nil {
		return nil, err
	}
	image, err := cache.Open(ctx, reference, digest)
	if err == nil && digest != "" && image.Digest != digest {
		c.Remark(fmt.Sprintf("the image %.200q has been made anew since the recording, and is used as it is now", reference))
	}
	c.images[reference+digest] = image
	return image, err
}

func (c *code) recordedImage(ctx context.Context, recorded string) (*rootfs.Image, error) {
	reference, digest := recorded, ""
	if at := strings.LastIndex(recorded, "@sha256:"); at >= 0 {
		reference, digest = recorded[:at], recorded[at+1:]
	}
	if reference == "" {
		return nil, errors.New("the recording does not say which image its container had: name one with --image")
	}
	image, err := c.open(ctx, reference, digest)
	if err != nil {
		return nil, fmt.Errorf("%w\nthat is the recorded image: name other code with --image, or with -- COMMAND", err)
	}
	return image, nil
}

func isGoHandler(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "handler.go"))
	return err == nil
}

// build makes an image of the folder, as Go has to be compiled.
func (c *code) build(ctx context.Context) (*rootfs.Image, error) {
	scratch, err := c.scratchDir()
	if err != nil {
		return nil, err
	}
	archive := filepath.Join(scratch, "image.tar")
	if c.images[archive] == nil {
		if _, err := (imagebuild.Function{Source: c.Source, Template: "go", Name: "rerun", Output: archive, Home: c.Home}).Build(ctx); err != nil {
			return nil, err
		}
	}
	return c.open(ctx, archive, "")
}

// placeOf returns the recorded folder in which most of the recorded source files have one of the same name in Source.
func (c *code) placeOf(sources []string) (best string, err error) {
	if c.SourceAt != "" {
		return path.Join("/", c.SourceAt), nil
	}
	votes := map[string]int{}
	for _, source := range sources {
		for folder := path.Dir(source); path.IsAbs(source) && folder != "/"; folder = path.Dir(folder) {
			if _, err := os.Stat(filepath.Join(c.Source, strings.TrimPrefix(source, folder))); err == nil && path.Ext(source) != ".go" {
				if votes[folder]++; votes[folder] > votes[best] || votes[folder] == votes[best] && len(folder) > len(best) {
					best = folder
				}
			}
		}
	}
	if best == "" {
		return "", errors.New("no file in --source has the name of one that the recorded code was loaded from: " +
			"say where the folder goes with --source-at, or build the program and name it with -- COMMAND or --image")
	}
	return best, nil
}
